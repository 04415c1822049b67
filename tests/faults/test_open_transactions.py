"""Lag and waiting, beside another producer's open transaction."""

import json
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Producer

from stream_rec.errors import Unavailable
from stream_rec.monitoring.status import StatusReader
from stream_rec.store.connection import Store
from stream_rec.writing.writer import Writer
from tests.faults.progress import figures
from tests.harness import consuming, eventually, running, send

CLICK = {"user_id": "ana", "item_id": "tent", "type": "click"}


@pytest.fixture
def settings(kafka, servers):
    return servers.new_model(1)


@pytest.fixture
def transaction(settings):
    """Open, with five events in the log."""
    producer = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.group})
    producer.init_transactions(60)
    producer.begin_transaction()
    for _ in range(5):
        producer.produce(settings.topics[0], json.dumps(CLICK), "ana")
    assert producer.flush(60) == 0
    return producer


@pytest.mark.parametrize(("ending", "learned"), [("commit", 6), ("abort", 1)])
def test_every_lag_counts_only_what_can_be_read(settings, transaction, ending, learned):
    send(settings, [CLICK], wait=False)
    with consuming(settings) as registry, closing(StatusReader(settings, Store(settings))) as status:
        lags = []
        labels = {"topic": settings.topics[0], "partition": "0"}

        def measured_for_three_seconds():
            lags.append(registry.get_sample_value("stream_rec_lag_events", labels))
            return sum(lag is not None for lag in lags) > 150

        eventually(measured_for_three_seconds)
        assert (set(lags) - {None}, status.read()["lag"], figures(settings).events_learned) == ({0}, 0, 0)
        getattr(transaction, f"{ending}_transaction")(60)
        eventually(lambda: sum(Store(settings).offsets().values()) == 7)
        assert (status.read()["lag"], figures(settings).events_learned) == (0, learned)


def test_a_write_that_waits_in_vain_names_the_transaction(stack, transaction, monkeypatch):
    monkeypatch.setattr("stream_rec.writing.writer.WAIT_SECONDS", 1.0)
    with closing(Writer(stack, Store(stack))) as writer, pytest.raises(Unavailable, match="open transaction"):
        writer.write([(b"ana", json.dumps(CLICK).encode())], wait=True)


def test_a_replay_waits_for_its_events_behind_the_transaction(stack, transaction, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("user_id,item_id,rating,timestamp\nben,tent,4,1700000000\n")
    with running("replay", log, "--wait", settings=stack, stderr=subprocess.PIPE) as replay:
        assert any("Waiting for a consumer" in line for line in replay.stderr)
        transaction.abort_transaction(60)
        assert replay.wait(60) == 0
    assert figures(stack).events_learned == 1

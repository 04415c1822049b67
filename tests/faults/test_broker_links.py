"""Slow, idle and broken links to the embedded broker."""

import random
import time
from contextlib import closing
from itertools import islice

import pytest
from confluent_kafka import Producer

from consumers.fetching.fetcher import Fetcher
from stream_rec.kafka.clients import producer_config
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from tests.faults.audit import audit
from tests.faults.progress import caught_up, figures
from tests.faults.relay import LateOffsetsRelay, Relay
from tests.faults.traffic import messages
from tests.harness import changed, consuming, embedded_servers, eventually, send

VALUES = [value for _, value in islice(messages(0, careless=False), 2_000)]


@pytest.fixture
def servers(tmp_path):
    with embedded_servers(tmp_path) as own:
        yield own


def write(settings, values, partitions):
    producer = Producer(producer_config(settings))
    for number, value in enumerate(values):
        producer.produce(settings.topics[0], value, partition=partitions[number % len(partitions)])
    assert producer.flush(60) == 0


def junk(count):
    chance = random.Random(0)
    return [chance.randbytes(30_000).hex().encode() for _ in range(count)]


def test_a_flood_of_bad_messages_drains_over_a_slow_link(servers, settings, caplog):
    write(settings, junk(100), range(4))
    with (
        closing(Relay(servers.broker, upload_bytes_per_second=300_000)) as link,
        consuming(changed(settings, kafka=link.address)),
    ):
        eventually(lambda: figures(settings).events_rejected == 100, 90)
    assert "Trying again" not in caplog.text


def test_a_late_answer_about_offsets_cannot_move_the_consumer_past_events(servers, settings):
    write(settings, VALUES, range(4))
    with closing(LateOffsetsRelay(servers.broker)) as link, consuming(changed(settings, kafka=link.address)):
        eventually(lambda: sum(Store(settings).offsets().values()) == len(VALUES))
    audit(settings, VALUES)


def test_a_batch_is_bounded_in_bytes(servers):
    settings = servers.new_model(16)
    write(settings, junk(1_000), range(16))
    sizes = []
    with closing(Store(settings)) as store, closing(Fetcher(store, dict, lambda *_: None)) as source:
        source.check_topics()
        source.join()
        while sum(sizes) < 60_000_000:
            sizes.append(sum(map(len, source.poll(100_000).messages)))
            time.sleep(0.3)  # As a commit would, which lets the client fetch ahead.
    assert max(sizes) < 17 * 2**20


def test_an_idle_consumer_fetches_nothing_again(servers, settings):
    with closing(Relay(servers.broker)) as link, consuming(changed(settings, kafka=link.address)):
        send(settings, VALUES)
        busy = len(link.fetch_sizes)
        eventually(lambda: len(link.fetch_sizes) > busy + 300)
        assert max(link.fetch_sizes[busy:]) < 1_000


@pytest.mark.parametrize("since", ["before the start", "a later time"])
@pytest.mark.parametrize("leader", [2, -1], ids=["silent leader", "no leader"])
def test_healthy_partitions_are_learned_while_one_is_down(servers, settings, monkeypatch, since, leader):
    def lead(broker):
        servers.broker.control("partition_set_leader", topic.encode(), 0, broker)

    def go_down():
        servers.broker.control("broker_set_down", 2)
        lead(leader)

    topic, loads, invalidate = settings.topics[0], [], ItemCache.invalidate
    servers.broker.control("broker_add", 2)
    servers.broker.control("coordinator_set", b"group", settings.group.encode(), 1)
    for healthy in (1, 2, 3):
        servers.broker.control("partition_set_leader", topic.encode(), healthy, 1)
    lead(2)
    write(settings, VALUES[:100], [0])
    if since == "before the start":
        go_down()
    with consuming(settings):
        monkeypatch.setattr(ItemCache, "invalidate", lambda item_cache: loads.append(invalidate(item_cache)))
        if since == "a later time":
            caught_up(settings, 100)
            go_down()
        for start in range(100, 1_900, 200):
            time.sleep(1)  # A silence, after which the consumer checks its logs.
            write(settings, VALUES[start : start + 200], [1, 2, 3])
            offsets = Store(settings).offsets
            eventually(lambda: sum(at for (_, number), at in offsets().items() if number) == start + 100, 30)  # noqa: B023
        servers.broker.control("broker_set_up", 2)
        lead(2)
        write(settings, VALUES[1_900:], [0])
        caught_up(settings, 2_000)
        assert not loads
    audit(settings, VALUES)

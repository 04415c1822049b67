"""Only what a transaction commits is learned, and its markers leave no lag."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice

import polars as pl
import pytest

from stream_rec.writing.bulk import partitions_for
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import consuming, eventually
from tests.kafka.java_producer import JavaProducer
from tests.service.serving import serving

pytestmark = pytest.mark.usefixtures("kafka")


@pytest.fixture
def producer(settings):
    with closing(JavaProducer(settings)) as started:
        yield started


@pytest.fixture
def api(settings):
    with serving(settings) as started:
        yield started


def lags(api, registry):
    """What the service reports, and what the consumer does once it has reported any."""
    samples = [one for metric in registry.collect() for one in metric.samples if one.name == "stream_rec_lag_events"]
    return api.get("status")["lag"], sum(sample.value for sample in samples) if samples else None


def await_learned(api, registry, events):
    eventually(lambda: api.get("status")["events_learned"] >= events and lags(api, registry) == (0, 0), 60)


def click(partition, item):
    """By a user whose key goes to this one of four partitions."""
    users = (f"user-{number}" for number in count())
    user = next(user for user in users if partitions_for(pl.Series([user]), 4)[0] == partition)
    return {"user_id": user, "item_id": item, "type": "click"}


def encoded(event):
    return event["user_id"].encode(), json.dumps(event).encode()


def test_aborted_events_are_never_learned(settings, producer, api):
    stream, committed = messages(0, careless=False), []
    # Each consumer starts after a marker, and the first in a log that begins with aborted events.
    for _ in range(2):
        producer.begin(islice(stream, 50))
        producer.abort()
        with consuming(settings) as registry:
            committed += producer.begin(islice(stream, 50))
            producer.commit()
            producer.begin(islice(stream, 50))
            producer.abort()
            await_learned(api, registry, len(committed))
        audit(settings, committed)


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_a_write_behind_an_open_transaction_waits_for_its_end(settings, kafka, producer, api, ending):
    before, behind, elsewhere = click(0, "before"), click(0, "behind"), click(1, "elsewhere")
    with consuming(settings) as registry, ThreadPoolExecutor(1) as caller:
        api.post("events", before)
        inside = producer.begin(encoded(click(0, f"inside-{number}")) for number in range(5))
        waiting = caller.submit(api.post, "events", behind)
        eventually(lambda: kafka.high_watermark(settings.topics[0], 0) == 7)

        # Other partitions go on. What no consumer may read yet is not lag.
        assert api.post("events", elsewhere)["stored"]
        await_learned(api, registry, 2)
        assert api.get("status")["events_learned"] == 2
        assert not waiting.done()

        getattr(producer, ending)()
        assert waiting.result()["stored"]
        assert api.get("predict", user_id="anyone", item_id="behind")["known_item"]
        expected = [encoded(event)[1] for event in (before, behind, elsewhere)] + (inside if ending == "commit" else [])
        await_learned(api, registry, len(expected))
    audit(settings, expected)


def test_a_consumer_starts_while_a_dead_producers_transaction_is_open(settings, producer, api):
    stream = messages(0, careless=False)
    committed = producer.begin(islice(stream, 50))
    producer.commit()
    producer.begin(islice(stream, 50))
    producer.close()
    assert eventually(lambda: api.get("status")["lag"]) >= 50
    with consuming(settings) as registry:
        await_learned(api, registry, 50)
        with closing(JavaProducer(settings)) as successor:
            committed += successor.begin(islice(stream, 50))
            successor.commit()
        await_learned(api, registry, 100)
    audit(settings, committed)

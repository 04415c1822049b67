"""Faults that change the topic itself. They need the embedded broker's controls."""

import subprocess
from contextlib import closing
from ctypes import c_int64
from itertools import islice

import pytest
from confluent_kafka import Producer

from stream_rec.kafka.clients import producer_config
from stream_rec.kafka.publisher import Publisher
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import audit, await_learned, topic_messages
from tests.faults.progress import caught_up
from tests.faults.traffic import messages, write_transaction_marker
from tests.harness import changed, consuming, embedded_servers, eventually, run, running


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with embedded_servers(tmp_path_factory.mktemp("redis")) as own:
        yield own


@pytest.fixture
def produce(settings):
    """Send the stream's next messages, and return their values."""
    stream = messages(0, careless=False)

    def send(count):
        some = list(islice(stream, count))
        with closing(Publisher(settings)) as publisher:
            publisher.send(settings.topics[0], some)
        return [value for _, value in some]

    return send


def recreate(servers, settings, partitions=4, keeping=()):
    topic = settings.topics[0]
    servers.broker.control("topic_delete", topic.encode())
    servers.create_topic(topic, partitions)
    producer = Producer(producer_config(settings))
    for old in keeping:
        producer.produce(topic, old.value(), old.key(), old.partition(), timestamp=old.timestamp()[1])
    assert producer.flush(30) == 0


@pytest.mark.parametrize("count", [100, 1_000], ids=["shorter", "longer"])
@pytest.mark.parametrize("meanwhile", ["stopped", "running"])
def test_a_recreated_topic_is_read_from_its_start(servers, settings, produce, count, meanwhile):
    with consuming(settings):
        values = produce(400)
        await_learned(settings, 400)
        if meanwhile == "running":
            recreate(servers, settings)
            values += produce(count)
            await_learned(settings, len(values))
    if meanwhile == "stopped":
        recreate(servers, settings)
        values += produce(count)
        with consuming(settings):
            await_learned(settings, len(values))
    audit(settings, values)


def test_gaps_in_offsets_leave_no_lag(servers, stack, produce):
    values = []
    for _ in range(2):
        values += produce(100)
        write_transaction_marker(stack.kafka, stack.topics[0], 0)
    eventually(lambda: sum(Store(stack).offsets().values()) == 202)
    audit(stack, values)


def expire(servers, settings, before):
    for partition in range(4):
        servers.broker.control("partition_delete_records", settings.topics[0].encode(), partition, c_int64(before))


def test_a_first_start_goes_on_from_the_earliest_event_and_says_so(servers, settings, produce, caplog):
    produce(400)
    expire(servers, settings, 50)
    values = [message.value() for message in topic_messages(settings)]
    with consuming(settings):
        await_learned(settings, len(values))
    audit(settings, values)
    assert caplog.text.count("at its earliest event, offset 50") == 4


@pytest.mark.parametrize("meanwhile", ["stopped", "running"])
def test_an_emptied_redis_is_no_first_start(servers, settings, produce, meanwhile):
    with running("consume", settings=settings, stderr=subprocess.PIPE) as consumer:
        produce(400)
        await_learned(settings, 400)
        expire(servers, settings, 50)
        if meanwhile == "stopped":
            consumer.terminate()
            consumer.wait(60)
        with Store(settings).client() as client:
            client.delete(*client.scan_iter(f"{settings.key_prefix}:*"))
        said = consumer.communicate(timeout=180)[1]
    # A supervisor's restart must not get past the loss either.
    again = run("consume", settings=settings)
    assert (again.returncode, "Redis has lost what was learned" in again.stderr) == (1, True)
    assert ("Redis has lost what was learned" in said) == (meanwhile == "running")
    assert read_figures(Store(settings)).events_learned == 0


def test_gaps_are_reported_where_the_broker_hides_its_cleanup_policy(stack, produce, caplog):
    produce(100)
    write_transaction_marker(stack.kafka, stack.topics[0], 0)
    produce(100)
    eventually(lambda: "it is compacted and drops events" in caplog.text, 60)


@pytest.mark.parametrize("learned_first", [0, 40], ids=["nothing learned", "some learned"])
def test_expired_offsets_stop_the_consumer_unless_it_is_told_to_skip(servers, settings, produce, learned_first):
    with consuming(settings):
        values = produce(learned_first)
        await_learned(settings, learned_first)
    produce(400)
    expire(servers, settings, 50)
    with running("consume", settings=settings, stderr=subprocess.PIPE) as consumer:
        last_line = consumer.communicate(timeout=180)[1].splitlines()[-1]
    assert consumer.returncode == 1
    assert all(word in last_line for word in ("expired", "restore", "--skip-expired"))

    values += [message.value() for message in topic_messages(settings)]
    assert len(values) < learned_first + 400
    with consuming(changed(settings, skip_expired=True)):
        caught_up(settings)
    audit(settings, values)

"""A partition loses its last messages after they were learned, and producers may then refill their offsets."""

import random
from contextlib import closing
from itertools import islice

import pytest
from confluent_kafka import Producer

from stream_rec.kafka.clients import producer_config
from stream_rec.store.admin import format_1
from stream_rec.store.connection import Store, paired
from tests.faults.audit import audit
from tests.faults.progress import caught_up
from tests.faults.traffic import messages
from tests.harness import changed, consuming, embedded_servers, run

START = 1_750_000_000_000
CLOCKS = {
    "rising": lambda number: START + number,
    "equal": lambda _: START,
    "shuffled": lambda number: START + random.Random(number).randrange(10**6),
    "shuffled, then later": lambda number: START + random.Random(number).randrange(10**6) + 10**6 * (number >= 1_000),
    "one in the future": lambda number: START * 2 if number == 5 else START + number,
}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with embedded_servers(tmp_path_factory.mktemp("redis")) as own:
        yield own


def stream(count, clock):
    return [(*keyed, CLOCKS[clock](number)) for number, keyed in enumerate(islice(messages(0, careless=False), count))]


def write(settings, records):
    producer = Producer(producer_config(settings))
    for key, value, timestamp in records:
        producer.produce(settings.topics[0], value, key, timestamp=timestamp)
    assert producer.flush(60) == 0


def learn(settings, count):
    with consuming(settings):
        caught_up(settings, count)


def learn_then_lose(servers, clock, lost, refill):
    """The embedded broker cannot truncate, so the topic is made again with the same beginning."""
    settings, records = servers.new_model(1), stream(1_000 + refill, clock)
    write(settings, records[:1_000])
    learn(settings, 1_000)
    rewrite(servers, settings, records[: 1_000 - lost] + records[1_000:])
    return settings, [value for _, value, _ in records]


def rewrite(servers, settings, records):
    servers.broker.control("topic_delete", settings.topics[0].encode())
    servers.create_topic(settings.topics[0], 1)
    write(settings, records)


@pytest.mark.parametrize(
    ("clock", "lost", "refill", "skip_expired"),
    [
        ("rising", 10, 0, False),
        ("rising", 10, 0, True),
        ("rising", 10, 10, True),
        ("equal", 10, 5, False),
        ("equal", 200, 300, False),
        ("shuffled", 200, 300, True),
        ("shuffled", 700, 0, False),
        ("rising", 700, 100, False),
        ("shuffled, then later", 700, 900, False),
        ("one in the future", 1_000, 1_200, False),
    ],
)
def test_consumers_go_on_from_where_the_logs_diverge(embedded, clock, lost, refill, skip_expired):
    settings, values = learn_then_lose(embedded, clock, lost, refill)
    learn(changed(settings, skip_expired=skip_expired), len(values))
    audit(settings, values)


def test_offsets_of_format_1_go_on_too(embedded):
    settings, values = learn_then_lose(embedded, "rising", 10, 30)
    with closing(Store(settings)) as store:
        for shard, keys in enumerate(store.keys):
            for key in keys.offsets.values():
                for field, text in paired(store.call(shard, "HGETALL", key)).items():
                    store.call(shard, "HSET", key, field, format_1.position_of(b" ".join(text.split()[:4])).encode())
    learn(settings, len(values))
    audit(settings, values)


def test_with_no_evidence_consumers_stop_and_can_skip_without_a_repeat(embedded):
    settings, values = learn_then_lose(embedded, "equal", 700, 900)
    result = run("consume", settings=settings)
    assert (result.returncode, "--skip-expired" in result.stderr) == (1, True)
    learn(changed(settings, skip_expired=True), 1_000)
    audit(settings, values[:1_000])


def test_a_copy_at_other_offsets_is_not_learned_again(embedded):
    settings, records = embedded.new_model(1), stream(150, "rising")
    write(settings, records[:100])
    learn(settings, 100)
    rewrite(embedded, settings, records[20:])
    learn(changed(settings, skip_expired=True), 150)
    audit(settings, [value for _, value, _ in records])


def crash(cluster, topic, keep_bytes):
    """As a host's crash leaves it: the end of the log never reached the disk."""
    cluster.kill()
    with next((cluster.nodes[1].data / f"{topic}-0").glob("*.log")).open("r+b") as segment:
        segment.truncate(keep_bytes)
    cluster.start()


def test_a_crash_of_apache_kafka_with_one_replica(own_kafka):
    """The loss is beyond the fingerprints and all timestamps are equal, so only leader epochs can tell."""
    servers = own_kafka()
    settings, records = servers.new_model(1), stream(4_000, "equal")
    topic = settings.topics[0]
    write(settings, records[:300])
    synced = next((servers.cluster.nodes[1].data / f"{topic}-0").glob("*.log")).stat().st_size
    write(settings, records[300:1_000])
    learn(settings, 1_000)

    crash(servers.cluster, topic, synced)
    write(settings, records[1_000:2_000])
    with consuming(settings):
        caught_up(settings, 2_000)
        crash(servers.cluster, topic, synced)
        write(settings, records[2_000:])
        caught_up(settings, 4_000)
    audit(settings, [value for _, value, _ in records])

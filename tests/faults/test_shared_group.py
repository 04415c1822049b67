"""A second model that is started with the first one's consumer group."""

import subprocess
from contextlib import closing
from itertools import islice

import pytest
from confluent_kafka import Consumer, TopicPartition

from stream_rec.local.redis_server import RedisServer
from stream_rec.store.connection import Store
from tests.faults.audit import audit
from tests.faults.progress import caught_up
from tests.faults.traffic import messages
from tests.harness import changed, consumer_group, consuming, eventually, run, running, send

VALUES = [value for _, value in islice(messages(0, careless=False), 600)]


@pytest.fixture(params=["key prefix", "database", "Redis"])
def other(request, settings, tmp_path):
    """The settings of a model that differs only in this."""
    if request.param == "key prefix":
        yield changed(settings, key_prefix=f"other-{settings.key_prefix}")
    elif request.param == "database":
        url = settings.redis.get_secret_value()
        yield changed(settings, redis=f"{url}?db=1")
    else:
        with closing(RedisServer(tmp_path)) as redis:
            yield changed(settings, redis=redis.url)


def test_it_is_refused_before_it_joins(settings, other, monkeypatch):
    revoked = []
    monkeypatch.setattr("consumers.fetching.fetcher.Fetcher._on_revoke", lambda *call: revoked.append(call))
    with consuming(settings):
        send(settings, VALUES[:300])
        result = run("consume", settings=other, timeout=90)
        send(settings, VALUES[300:])
        assert not revoked
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    refusal = result.stderr.splitlines()[-1]  # The Kafka client may have logged a line before it.
    assert all(words in refusal for words in (settings.group, "another model", "group=NAME")), result.stderr
    audit(settings, VALUES)


@pytest.mark.parametrize("partitions", [1, 4])
def test_of_two_that_start_at_once_one_leaves_and_the_other_learns_all(servers, partitions):
    one = servers.new_model(partitions)
    two = changed(one, key_prefix=f"other-{one.key_prefix}")
    send(one, VALUES, wait=False)
    with (
        running("consume", settings=one, stderr=subprocess.PIPE) as first,
        running("consume", settings=two, stderr=subprocess.PIPE) as second,
    ):
        eventually(lambda: first.poll() or second.poll(), 90)
        leaver, stayer, kept = (first, second, two) if first.poll() else (second, first, one)
        assert "another model" in leaver.stderr.read()
        caught_up(kept, 600)
        assert stayer.poll() is None
    audit(kept, VALUES)


def test_the_group_is_free_once_its_model_has_died(settings):
    with running("consume", settings=settings) as consumer:
        ends = send(settings, VALUES)
        with closing(Consumer({"bootstrap.servers": settings.kafka, "group.id": settings.group})) as lag_tool:
            asked = [TopicPartition(*each) for each in ends]
            eventually(lambda: [found.offset for found in lag_tool.committed(asked, 30)] == list(ends.values()))
        consumer.kill()
    successor = changed(settings, key_prefix=f"other-{settings.key_prefix}")
    with consuming(successor):
        caught_up(successor, 600)
    audit(successor, VALUES)


def test_a_models_own_consumers_stay_and_join_after_redis_is_emptied(settings):
    with consumer_group(settings, 2, 4):
        send(settings, VALUES[:300])
        with Store(settings).client() as client:
            client.delete(*client.scan_iter(f"{settings.key_prefix}:*"))
        with consuming(settings):
            send(settings, VALUES[300:])
            caught_up(settings, 600)
    audit(settings, VALUES)

"""Commits that are large or slow, and a Redis that is full."""

import subprocess
import time
from contextlib import closing

import pytest
import redis

from consumers.committing.batch_limit import ROUND_BYTES, BatchLimit
from stream_rec.errors import Unavailable
from stream_rec.local.redis_server import RedisServer
from stream_rec.store.commit import lease, working_copy
from stream_rec.store.commit.lease import commit_lease
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.items.cache import ItemCache
from tests.harness import changed, consuming, eventually, run, running, send
from tests.pipeline.messages import click
from tests.pipeline.stored import contents
from tests.programs import program

WIDE = [click(number % 5_000, number % 7_000) for number in range(20_000)]
"""In one round of scripts this is over 5 MB."""


@pytest.fixture
def own_redis(tmp_path, monkeypatch, request):
    if getattr(request, "param", None):
        path = program(request.param)
        monkeypatch.setattr("stream_rec.local.redis_server.find_redis_server", lambda: path)
    with (
        closing(RedisServer(tmp_path / "redis", ("--appendonly", "no"))) as server,
        redis.Redis.from_url(server.url) as client,
    ):
        yield server.url, client


@pytest.fixture
def reloads(monkeypatch):
    """One entry for each time that a stored model is loaded."""
    seen, reset = [], ItemCache._reset
    monkeypatch.setattr(ItemCache, "_reset", lambda *given: (given[1] and seen.append(1), reset(*given)))
    return seen


@pytest.mark.parametrize(("user_bytes", "item_bytes"), [(100, 100), (5_000, 100), (100, 2_000)])
def test_batches_settle_at_the_most_that_fits_the_budget(user_bytes, item_bytes):
    limit = BatchLimit(100_000)
    for _ in range(5):
        limit.stored(messages := limit.messages, messages * user_bytes)
        limit.merged(messages, messages * item_bytes)
    assert limit.messages == min(100_000, int(0.75 * ROUND_BYTES / max(user_bytes, item_bytes)))
    assert [limit.must_merge(int(share * ROUND_BYTES / item_bytes)) for share in (0.9, 1.1)] == [False, True]


def test_a_round_that_redis_cannot_take_is_made_smaller(settings, monkeypatch, reloads):
    refused, run_scripts = [], working_copy.run_scripts

    def over_a_slow_link(store, scripts, writes=True):
        if sum(script.size for script in scripts.values()) > 3_000_000:
            refused.append(1)
            raise Unavailable("The time ran out.")
        return run_scripts(store, scripts, writes)

    monkeypatch.setattr(working_copy, "run_scripts", over_a_slow_link)
    ends = send(settings, WIDE, wait=False)
    with consuming(settings):
        Store(settings).wait_for(ends, 120)
    assert (read_figures(Store(settings))[:5], len(reloads), bool(refused)) == ((20_000, 0, 0, 5_000, 7_000), 1, True)


@pytest.mark.parametrize("own_redis", [None, "redis-server-6.2"], indirect=True)
def test_a_full_redis_still_gives_its_status_a_backup_and_lists(settings, own_redis, tmp_path):
    url, client = own_redis
    settings, copy = changed(settings, redis=url), changed(settings, key_prefix="copy-of-" + settings.key_prefix)
    with consuming(settings):
        send(settings, [click("u", "a"), click("other", "b")])
    client.config_set("maxmemory", 1)
    assert "events_learned" in run("status", settings=settings).stdout
    assert "b" in run("recommend", "u", settings=settings).stdout.split()
    assert run("backup", tmp_path / "backup", settings=settings).returncode == 0
    assert run("restore", tmp_path / "backup", settings=copy).returncode == 0
    assert contents(copy) == contents(settings)


def test_a_slow_writer_keeps_its_lease(settings, monkeypatch):
    monkeypatch.setattr(lease, "_LEASE_MILLISECONDS", 1_500)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.05)
    store = Store(settings)
    with commit_lease(store).held(), store.client() as client:
        token = client.get(store.home.lease)
        time.sleep(2)
        assert client.get(store.home.lease) == token


@pytest.mark.parametrize("started", [True, False], ids=["running", "starting"])
def test_a_consumer_that_waits_for_the_lease_stops_on_sigterm(settings, own_redis, started):
    url, client = own_redis
    settings = changed(settings, redis=url)
    if not started:
        client.set(Store(settings).home.lease, "another's")
    with running("consume", settings=settings, stderr=subprocess.DEVNULL) as consumer:
        if started:
            send(settings, [click("u", "first")])
            client.mset({keys.lease: "another's" for keys in Store(settings).keys})
            client.config_resetstat()
            send(settings, [click("u", "second")], wait=False)
        eventually(lambda: client.info("commandstats").get("cmdstat_eval", {"calls": 0})["calls"] > 200)
    assert consumer.returncode == 0

"""Commits that are large or slow, and a Redis that is full."""

import subprocess
import time
from contextlib import closing

import pytest
import redis

from consumers.committing import batch_limit
from stream_rec.local.redis_server import RedisServer
from stream_rec.store.commit import lease
from stream_rec.store.commit.lease import commit_lease
from stream_rec.store.commit.working_copy import WorkingCopy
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


def test_batches_and_merges_keep_near_the_budget(settings, monkeypatch):
    sizes, send_scripts = [], WorkingCopy._send
    monkeypatch.setattr(batch_limit, "ROUND_BYTES", 500_000)
    monkeypatch.setattr(
        WorkingCopy,
        "_send",
        lambda own, *given, **named: (send_scripts(own, *given, **named), sizes.append(own.sent_bytes))[0],
    )
    ends = send(settings := changed(settings, batch_size=5_000), WIDE, wait=False)
    with consuming(settings):
        Store(settings).wait_for(ends, 180)
    assert 200_000 < max(sizes) <= 2_000_000
    assert read_figures(Store(settings))[:5] == (20_000, 0, 0, 5_000, 7_000)


def test_a_commit_that_redis_refuses_is_made_smaller(settings, own_redis, reloads):
    url, client = own_redis
    client.config_set("client-query-buffer-limit", "1mb")
    settings = changed(settings, redis=url, batch_size=1_000_000)
    ends = send(settings, [click(number, number % 7_000) for number in range(60_000)], wait=False)
    with consuming(settings):
        Store(settings).wait_for(ends, 120)
    assert client.info("stats")["client_query_buffer_limit_disconnections"] > 0
    assert (read_figures(Store(settings))[:5], len(reloads)) == ((60_000, 0, 0, 60_000, 7_000), 1)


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

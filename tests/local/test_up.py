"""`stream-rec up`, and the commands that take its data folder."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from itertools import count, takewhile

import httpx
import psutil
import pytest

from tests.harness import eventually, free_port, ready, run, running


@contextmanager
def up(folder, **options):
    port = free_port()
    with running("up", "--data-dir", folder, "--port", port, **options) as process, ready(process, port) as client:
        yield process, client


def status(folder):
    return json.loads(run("status", "--json", "--data-dir", folder).stdout)


def answers(client):
    listed = client.get("/v1/recommendations", params={"user_id": 1}).json()["items"]
    return (
        listed,
        client.get("/v1/predict", params={"user_id": 1, "item_id": 30}).json(),
        client.get("/v1/status").json(),
    )


@pytest.fixture
def folder(tmp_path):
    """Too deep for a socket's path. A Redis that a failed test left there is stopped."""
    yield (deep := tmp_path / ("deep " * 25))
    run("status", "--data-dir", deep)


def test_killed_and_started_again_it_gives_the_same_answers(folder):
    events = [{"user_id": n % 17, "item_id": n * n % 101, "rating": 1 + n % 5} for n in range(300)]
    with up(folder) as (process, client):
        client.post("/v1/events", json=events).raise_for_status()
        before, list_id = answers(client), client.get("/v1/recommendations?user_id=1").json()["list_id"]
        (redis,) = psutil.Process(process.pid).children()
        assert "Another stream-rec runs in" in run("up", "--data-dir", folder, "--port", free_port()).stderr
        process.kill()
    assert (len(before[0]), before[2]["events_learned"], redis.is_running()) == (10, 300, True)
    with up(folder) as (process, client):
        assert answers(client) == before
        first = before[0][0]["item_id"]
        client.post(
            "/v1/events", json={"user_id": 1, "item_id": first, "type": "click", "list_id": list_id}
        ).raise_for_status()
        assert answers(client)[2]["variants"]["default"]["clicks"] == 1
        assert first not in [item["item_id"] for item in answers(client)[0]]
        (redis,) = psutil.Process(process.pid).children()
    assert (process.returncode, redis.is_running()) == (0, False)
    assert status(folder)["events_learned"] == 301


def test_every_acknowledged_event_survives_a_kill_of_the_stack_and_its_redis(folder):
    acknowledged = []

    def write(client):
        with suppress(httpx.TransportError):
            for number in count():
                if client.post("/v1/events", json={"user_id": "u", "item_id": number, "type": "click"}).is_success:
                    acknowledged.append(str(number))

    with up(folder) as (process, client):
        writer = threading.Thread(target=write, args=[client])
        writer.start()
        eventually(lambda: len(acknowledged) > 100)
        for victim in (*psutil.Process(process.pid).children(), process):
            victim.kill()
        writer.join()
    with up(folder) as (_, client):
        stored = {entry["item_id"] for entry in client.get("/v1/users", params={"user_id": "u"}).json()["history"]}
    assert stored.issuperset(acknowledged)
    assert len(stored) <= len(acknowledged) + 1


def test_a_redis_that_dies_is_started_again_with_every_acknowledged_event(folder):
    acknowledged, stop = [], threading.Event()

    def write(client):
        for number in takewhile(lambda _: not stop.is_set(), count()):
            if client.post("/v1/events", json={"user_id": "u", "item_id": number, "type": "click"}).is_success:
                acknowledged.append(str(number))

    with up(folder) as (process, client):
        writer = threading.Thread(target=write, args=[client])
        writer.start()
        try:
            for end in (psutil.Process.kill, psutil.Process.terminate, None):
                eventually(lambda before=len(acknowledged): len(acknowledged) > before + 30, 30)  # noqa: B008
                (redis,) = psutil.Process(process.pid).children()
                if end:
                    end(redis)
        finally:
            stop.set()
            writer.join()
        history = client.get("/v1/users", params={"user_id": "u"}).json()["history"]
        assert {entry["item_id"] for entry in history}.issuperset(acknowledged)
        assert status(folder)["events_learned"] == len(history)
    assert (process.returncode, redis.is_running()) == (0, False)


@pytest.mark.parametrize(("damaged", "cause"), [(True, "append only file"), (False, "4 times in a minute")])
def test_a_redis_that_cannot_be_kept_running_ends_the_stack_with_the_cause(folder, damaged, cause):
    def killed_or_ended():
        with suppress(psutil.NoSuchProcess):
            if client.get("/readyz").is_success:
                psutil.Process(process.pid).children()[0].kill()
        return process.poll() is not None

    with up(folder, stderr=subprocess.PIPE) as (process, client):
        if damaged:
            with next(folder.glob("redis/appendonlydir/*.incr.aof")).open("r+b") as log:
                log.write(b"damage")
        with suppress(httpx.TransportError):
            eventually(killed_or_ended, 30)
        last_line = process.communicate(timeout=30)[1].splitlines()[-1]
    assert (process.returncode, last_line.startswith("stream-rec: Redis stopped")) == (1, True)
    assert cause in last_line


def test_a_restore_goes_back_but_keeps_erasures(folder, tmp_path):
    def click(user):
        client.post("/v1/events", json={"user_id": user, "item_id": "i", "type": "click"}).raise_for_status()

    def known(user):
        return client.get("/v1/predict", params={"user_id": user, "item_id": "i"}).json()["known_user"]

    with up(folder) as (_, client):
        click("kept")
        click("erased")
        click("their cookie")
        assert run("backup", tmp_path / "backup", "--data-dir", folder).returncode == 0
        click("later")
        sign_in = {"user_id": "erased", "item_id": "i", "type": "click", "anonymous_id": "their cookie"}
        client.post("/v1/events", json=sign_in).raise_for_status()
        client.delete("/v1/users", params={"user_id": "erased"}).raise_for_status()
        assert run("restore", tmp_path / "backup", "--data-dir", folder).returncode == 0
        click("after")
        assert [known(user) for user in ("kept", "erased", "later", "after")] == [True, False, False, True]
        assert not known("their cookie")
        assert run("restore", folder / "before-restore.backup", "--data-dir", folder).returncode == 0
        assert [known(user) for user in ("erased", "later")] == [False, True]
        # That undo can be undone too.
        assert not known("after")
        assert run("restore", folder / "before-restore.backup", "--data-dir", folder).returncode == 0
        assert [known(user) for user in ("later", "after")] == [False, True]


def test_all_of_movielens_1m_goes_through_the_broker(folder, real_logs):
    with up(folder) as (_, client):
        assert run("replay", real_logs / "ml-1m/ratings.dat", "--data-dir", folder).returncode == 0
        figures, metrics = client.get("/v1/status").json(), client.get("/metrics").text
    assert [figures[name] for name in ("events_learned", "events_rejected", "users", "lag")] == [1_000_209, 0, 6_040, 0]
    assert figures["rolling_rmse"] < figures["rolling_baseline_rmse"] - 0.02
    assert 'stream_rec_events_total{outcome="learned",type="rating"} 1.000209e+06' in metrics


def test_a_folder_with_no_model_is_named_and_not_created(tmp_path):
    result = run("status", "--data-dir", tmp_path / "typo")
    assert (result.returncode, "holds no model" in result.stderr, (tmp_path / "typo").exists()) == (1, True, False)

"""What the serving benchmarks share: a learned model of any size in a real Redis, and load from wrk."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.settings import StoredSettings
from stream_rec.store.connection import Store
from tests.harness import embedded_servers, send
from tests.pipeline.stored import store_model

TASTES = 20
CONNECTIONS = 16
TOP_TEN = "/v1/recommendations?n=10&user_id="
_MONTH = 30 * 86400

_WRK_SCRIPT = """
local prepared = {}
function init()
    for number = 0, %(users)d - 1 do prepared[number + 1] = wrk.format("GET", %(path)s .. number) end
end
function request() return prepared[math.random(#prepared)] end
function done(summary, latency)
    local e = summary.errors
    print(summary.requests, summary.duration, latency:percentile(99), e.status + e.timeout + e.read + e.connect)
end
"""


class Load(NamedTuple):
    per_second: float
    p99_ms: float
    cpu_us: float
    """For each request, in the processes that served it."""


def clicks(chance, count, users, items, skewed=True):
    """Users and items of `count` clicks. Four in five suit the user's taste, and popularity follows Zipf's law."""
    who = chance.integers(users, size=count)
    taste = np.where(chance.random(count) < 0.8, who, chance.integers(TASTES, size=count)) % TASTES
    shelf = items // TASTES
    rank = (shelf + 1) ** chance.random(count) - 1 if skewed else shelf * chance.random(count)
    # The multiplier scatters the popular items over the table, as a catalogue loaded beforehand would.
    return who, rank.astype(np.int64) * 7919 % shelf * TASTES + taste


def learned_model(users, items, skewed=True):
    """The default model after a month of clicks, in which every item and every user has at least one."""
    chance, settings = np.random.default_rng(0), StoredSettings()
    who, what = clicks(chance, max(400_000, 2 * items, 3 * users), users, items, skewed)
    who = np.concatenate([who, chance.integers(users, size=items), np.arange(users)])
    what = np.concatenate([what, np.arange(items), clicks(chance, users, users, items, skewed)[1]])
    order, count = chance.permutation(len(who)), len(who)
    times = time.time() - np.linspace(_MONTH, 0, count)
    model = Model(settings, settings.rating_scale)
    model.learn(
        EventBatch(
            who[order],
            what[order],
            np.full(count, np.nan),
            np.ones(count),
            times,
            np.full(count, np.inf),
            np.zeros(count),
        )
    )
    return model


@contextmanager
def stored(model):
    """Settings that reach the model in a Redis of its own. Ids are the indices as text."""
    with tempfile.TemporaryDirectory() as folder, embedded_servers(Path(folder)) as servers:
        settings = servers.new_model()
        store_model(settings, model, *([*map(str, range(len(rows)))] for rows in (model.users, model.items)))
        yield settings


def redis_pid(settings):
    with closing(Store(settings)) as store, store.client() as client:
        return client.info("server")["process_id"]


def send_clicks(settings, chance, count, users, items, skewed=True):
    who, what = clicks(chance, count, users, items, skewed)
    pairs = zip(who.tolist(), what.tolist(), strict=True)
    send(settings, [{"user_id": user, "item_id": item, "type": "purchase"} for user, item in pairs])


def load(port, path, users, seconds, pids):
    """wrk's figures for GETs of `path` followed by a random user's number."""
    wrk = shutil.which("wrk") or sys.exit("This benchmark needs wrk on PATH.")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_WRK_SCRIPT % {"users": min(users, 20_000), "path": json.dumps(path)})
        script.flush()
        command = [wrk, "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", f"-s{script.name}"]
        before = cpu_seconds(pids)
        output = subprocess.run([*command, f"http://127.0.0.1:{port}"], capture_output=True, text=True, check=True)
        spent = cpu_seconds(pids) - before
    requests, microseconds, p99, errors = map(float, output.stdout.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests failed:\n{output.stdout}")
    return Load(requests / microseconds * 1e6, p99 / 1000, spent / requests * 1e6)


def cpu_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

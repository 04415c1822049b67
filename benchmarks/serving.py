"""A user's top ten over HTTP, beside implicit's `recommend` behind FastAPI with the same factors, one process each.

Recall is against a full scan with the model's scorer, after a consumer has changed items under the running service.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.serving_setup import CONNECTIONS, TOP_TEN, learned_model, load, redis_pid, send_clicks, stored
from stream_rec.model import scoring
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import NEW
from stream_rec.model.top import top_n
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.items.cache import ItemCache
from tests.harness import consuming, eventually, free_port
from tests.pipeline.stored import read_user
from tests.service.serving import serving_process

USERS = 20_000


@contextmanager
def peer_serving(model):
    users = [model.user(slot) for slot in range(len(model.users))]
    port = free_port()
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            users=np.array([scoring.query(model, user, now=0.0).vector for user in users]),
            items=np.ascontiguousarray(scoring.item_vectors(model)),
            met=np.concatenate([np.sort(user.history["item"]) for user in users]),
            starts=np.cumsum([0, *(len(user.history) for user in users)]),
        )
        with subprocess.Popen([sys.executable, "-m", "benchmarks.serving_peer", file.name, str(port)]) as process:
            try:
                eventually(lambda: _listens(port))
                yield port, process.pid
            finally:
                process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def recall(api, settings, items, skewed):
    """Places that go to new items are no part of the ranking, so each list is held against as many best items."""
    chance, found, wanted = np.random.default_rng(1), 0, 0
    with consuming(settings), closing(Store(settings, BULK_SECONDS)) as store:
        item_cache = ItemCache(store)
        for _ in range(10):
            send_clicks(settings, chance, 2_000, USERS, items, skewed)
            item_cache.refresh()
            for user_id in map(str, chance.integers(USERS, size=10)):
                listed = api.get("recommendations", user_id=user_id)["items"]
                ours = {int(item["item_id"]) for item in listed if not item.get("exploring")}
                user = read_user(item_cache, user_id)
                allowed = scoring.listed(item_cache.model)
                allowed[scoring.hidden_items(item_cache.model, user, time.time())] = False
                everything = np.arange(len(allowed), dtype=np.int32)
                _, scores = lists.score(item_cache.model, lists.Subject(user, NEW, time.time()), everything)
                exact = top_n(scores, len(ours), allowed)
                found, wanted = found + len(ours.intersection(exact.tolist())), wanted + len(exact)
    return found / wanted


def compare(items, seconds, skewed):
    model = learned_model(USERS, items, skewed)
    with stored(model) as settings, serving_process(settings) as api, peer_serving(model) as (peer_port, peer_pid):
        del model
        sides = [(api.http.base_url.port, [api.process.pid, redis_pid(settings)]), (peer_port, [peer_pid])]
        for port, pids in sides:
            load(port, TOP_TEN, USERS, 1, pids)
        ours, peer = (load(port, TOP_TEN, USERS, seconds, pids) for port, pids in sides)
        return (
            f"| {items:,} | {ours.per_second:,.0f} | {peer.per_second:,.0f} "
            f"| {ours.per_second / peer.per_second:.2f} "
            f"| {ours.p99_ms:.1f} | {peer.p99_ms:.1f} | {ours.cpu_us:,.0f} | {peer.cpu_us:,.0f} "
            f"| {recall(api, settings, items, skewed):.3f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[3_700, 100_000, 1_000_000])
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--flat", action="store_true", help="Make all items equally popular.")
    given = parser.parse_args()
    print(f"Top ten for random users on {CONNECTIONS} connections. Our CPU time includes Redis's.\n")
    print(
        "| Items | Ours, req/s | implicit | Ratio | Ours, p99 ms | implicit | Ours, CPU µs | implicit | Recall at 10 |"
    )
    print("|--:" * 9 + "|")
    for items in given.items:
        print(compare(items, given.seconds, not given.flat), flush=True)


if __name__ == "__main__":
    main()

"""The service's other jobs, at a usual size and at ten times it. A job that grows no faster than itself stays near 10.

Each figure is the median of calls over HTTP, one at a time. The model has as many users as items.
"""

import argparse
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil

from benchmarks.serving_setup import TASTES, TOP_TEN, clicks, learned_model, load, send_clicks, stored
from tests.harness import running
from tests.service.serving import serving_process


def milliseconds(call, times=21):
    taken = []
    for step in range(times):
        started = time.perf_counter()
        call(step)
        taken.append(1000 * (time.perf_counter() - started))
    return statistics.median(taken)


@contextmanager
def repeating(call):
    """Call again and again in a thread while the block runs."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            call()

    with ThreadPoolExecutor(1) as thread:
        repeats = thread.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            repeats.result()


def reads(api, size, chance):
    def pairs(count, **more):
        who, what = clicks(chance, count, size, size)
        return [
            {"user_id": user, "item_id": item, **more} for user, item in zip(who.tolist(), what.tolist(), strict=True)
        ]

    batch, history = pairs(size // 100), pairs(size // 5_000, type="click")
    yield "Top ten, ms", milliseconds(lambda user: api.get("recommendations", user_id=user))
    yield "Batch predict, a pair per 100 items, ms", milliseconds(lambda _: api.post("predict", batch), 5)
    yield "Similar items, ms", milliseconds(lambda item: api.get("similar-items", item_id=item))
    yield "Similar users, first call, ms", milliseconds(lambda user: api.get("similar-users", user_id=user), 1)
    yield "Similar users, ms", milliseconds(lambda user: api.get("similar-users", user_id=user))
    yield "Trending, ms", milliseconds(lambda _: api.get("trending"))
    for strategy in ("neighbours", "rating"):
        taken = milliseconds(lambda user, by=strategy: api.get("recommendations", user_id=user, strategy=by))
        yield f"List by {strategy}, ms", taken
    taken = milliseconds(lambda _: api.post("recommendations", {"history": history}))
    yield "Anonymous list, an event per 5,000 items, ms", taken


def writes(api, settings, size, chance):
    who, what = clicks(chance, size // 100, size, size)
    events = [{"user_id": user, "item_id": item, "type": "click"} for user, item in np.c_[who, what].tolist()]
    yield (
        "POST /v1/events, one per 100 items, ms",
        milliseconds(lambda _: api.http.post("/v1/events", json=events).raise_for_status(), 1),
    )
    send_clicks(settings, chance, 100, size, size)  # The consumer has caught up once this returns.
    yield "The same until stored, ms", milliseconds(lambda _: api.post("events", events), 3)

    def load_catalogue(_):
        for start in range(0, size // 10, 10_000):
            items = range(start, min(start + 10_000, size // 10))
            api.put(
                "items",
                [{"item_id": item, "title": f"Item {item}", "categories": [f"c{item % TASTES}"]} for item in items],
            )

    yield "Catalogue load, a tenth of the items, ms", milliseconds(load_catalogue, 1)
    narrowed = {"category": "c3", "exclude": list(range(100))}
    yield "Filtered list, ms", milliseconds(lambda user: api.get("recommendations", user_id=user, **narrowed))


def under_load(api, settings, size, chance):
    others = {
        "nothing": lambda: time.sleep(0.1),
        "lists by rating": lambda: api.get("recommendations", user_id=0, strategy="rating"),
        "a consumer flat out": lambda: send_clicks(settings, chance, 10_000, size, size),
    }
    for name, other in others.items():
        with repeating(other):
            figures = load(api.http.base_url.port, TOP_TEN, size, 3, [])
        yield f"Top ten beside {name}, req/s", figures.per_second
        yield f"Top ten beside {name}, p99 ms", figures.p99_ms


def measure(size):
    chance = np.random.default_rng(2)
    with stored(learned_model(size, size)) as settings:
        started = time.perf_counter()
        with serving_process(settings) as api:
            yield "Start until ready, ms", 1000 * (time.perf_counter() - started)
            yield "Memory when ready, MB", psutil.Process(api.process.pid).memory_info().rss / 1e6
            yield from reads(api, size, chance)
            with running("consume", settings=settings, stderr=subprocess.DEVNULL):
                send_clicks(settings, chance, 1, size, size)  # Returns once the consumer has loaded the model.
                yield from writes(api, settings, size, chance)
                yield from under_load(api, settings, size, chance)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000, help="The usual size, from 5,000 to 100,000.")
    size = parser.parse_args().items
    usual, tenfold = dict(measure(size)), dict(measure(10 * size))
    print(f"| Job | {size:,} items | {10 * size:,} items | Ratio |\n|---|--:|--:|--:|")
    for job, figure in usual.items():
        print(f"| {job} | {figure:,.1f} | {tenfold[job]:,.1f} | {tenfold[job] / figure:.1f} |")


if __name__ == "__main__":
    main()

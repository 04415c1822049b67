"""Memory in Redis and in a long-running consumer, the time of backup and restore, and the demo's start."""

import os
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

from benchmarks.streams import as_messages, consumers, durable_model, peak_megabytes, produce, wide
from stream_rec.store.connection import BULK_SECONDS, Store
from tests.harness import eventually, free_port, ready, run, running, send
from tests.pipeline.messages import put_item
from tests.pipeline.stored import stored_bytes

EVENTS_A_USER = 20


def learn(settings, events):
    for part in events.iter_slices(500_000):
        Store(settings, BULK_SECONDS).wait_for(produce(settings, as_messages(part)), 600)


def stored_size(users):
    """Users with 20 events each, over a tenth as many items."""
    number = np.random.default_rng(0).permutation(users * EVENTS_A_USER)
    events = pl.DataFrame({"user_id": number // EVENTS_A_USER, "item_id": number % (users // 10), "rating": 4})
    with durable_model() as settings, tempfile.TemporaryDirectory() as folder:
        with consumers(settings):
            learn(settings, events.with_columns(user_id="user-" + pl.col("user_id").cast(pl.String)))
        store, path, seconds = Store(settings, BULK_SECONDS), Path(folder, "backup"), []
        for_users, for_items = (
            stored_bytes(store, names)
            for names in (["users", "pages", "feed:users"], ["names", "items", "catalog", "stamps", "feed:items"])
        )
        for command in ("backup", "restore"):
            start = time.perf_counter()
            run(command, path, settings=settings).check_returncode()
            seconds.append(time.perf_counter() - start)
        print(
            f"| {users:,} | {for_users / users:,.0f} | {for_items / (users // 10):,.0f} "
            f"| {path.stat().st_size / 1e6:,.0f} | {seconds[0]:.1f} | {seconds[1]:.1f} |"
        )


def visitors(count=200_000):
    """Each has one click with an event id. Both ids are UUIDs."""
    ids = [str(uuid.UUID(int=number)) for number in range(count)]
    events = pl.DataFrame({"user_id": ids, "item_id": np.arange(count) % 1_000, "type": "click", "event_id": ids})
    with durable_model() as settings, consumers(settings):
        learn(settings, events)
        print(f"\nA visitor takes {stored_bytes(Store(settings, BULK_SECONDS)) / count:.0f} bytes.")


def turnover(count=100_000):
    """With 100 live items, so many more are created and deleted, a thousand at a time."""
    with durable_model() as settings, consumers(settings) as (consumer,):

        def megabytes():
            resident = psutil.Process(consumer.pid).memory_info().rss
            return f"{stored_bytes(Store(settings)) / 1e6:.1f} MB, and the consumer {resident / 1e6:.0f}"

        send(settings, [put_item(f"live-{number}", title=f"Live {number}") for number in range(100)])
        before, changes = megabytes(), []
        for first in range(0, count, 1_000):
            items = [f"passing-{number}" for number in range(first, first + 1_000)]
            changes += [put_item(item, title=f"The {item}") for item in items]
            changes += [{"command": "delete_item", "id": item} for item in items]
        send(settings, changes, at_once=1_000)
        print(f"\nRedis takes {before}. After {count:,} items have come and gone, it takes {megabytes()}.")


def long_run(millions=8):
    port = free_port()
    with (
        durable_model() as settings,
        consumers(settings) as (consumer,),
        running("serve", "--port", port, settings=settings, stderr=subprocess.DEVNULL) as service,
        ready(service, port) as client,
    ):
        for million in range(1, millions + 1):
            learn(settings, wide(1_000_000, seed=million))
            for user in range(1_000):
                client.get("/v1/recommendations", params={"user_id": f"user-{user * million}"}).raise_for_status()
            if million.bit_count() == 1 or million == millions - 2:
                users = client.get("/v1/status").json()["users"]
                peaks = " | ".join(f"{peak_megabytes(process):,.0f}" for process in (consumer, service))
                print(f"| {million}M | {users:,} | {peaks} |", flush=True)


def first_answer():
    port, start = free_port(), time.perf_counter()

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/v1/recommendations?user_id=me", timeout=60).json().get("items")

    with running("demo", "--port", port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        eventually(answers)
        return time.perf_counter() - start


def main():
    print(
        "| Users | Redis bytes a user | Redis bytes an item | Backup MB | `backup` s | `restore` s |\n"
        + "|--:" * 6
        + "|"
    )
    for users in (20_000, 200_000):
        stored_size(users)
    visitors()
    turnover()
    print("\n| Events | Users | Consumer's peak MB | Service's peak MB |\n" + "|--:" * 4 + "|")
    long_run()
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        print(f"\nThe demo's first list takes {first_answer():.0f} s, and next time {first_answer():.1f} s.")


if __name__ == "__main__":
    main()

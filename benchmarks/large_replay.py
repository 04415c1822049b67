"""Time and peak memory of `stream-rec replay` on a generated log, and on one a tenth as long.

The replay is the real command, in its own process: it reads, checks, sorts, encodes, and produces over TCP to the
embedded broker. No consumer runs. This script marks messages as stored once the broker has them, so that the figures
are the replay's and not the learner's.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import chain, groupby, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from stream_rec.kafka.topics import Topics, partition_of
from stream_rec.store.commit.offsets import Position, partition_field
from stream_rec.store.connection import Store
from tests.harness import embedded_servers, start

CHUNK_ROWS = 100_000


def generate(path, rows):
    """Ratings by a million users of 100,000 items, at random times over three years."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for done in range(0, rows, CHUNK_ROWS):
            size = min(CHUNK_ROWS, rows - done)
            chunk = {
                "userId": random.integers(1_000_000, size=size),
                "movieId": random.zipf(1.2, size) % 100_000,
                "rating": random.integers(1, 11, size) / 2,
                "timestamp": 1_600_000_000 + random.integers(100_000_000, size=size),
            }
            pl.DataFrame(chunk).write_csv(file, include_header=not done)


def measure(path, rows, settings):
    """Wall seconds, CPU seconds, and peak bytes."""
    with closing(Topics(settings)) as topics, closing(Store(settings)) as store:
        partitions = topics.partitions(settings.topics[0])
        started = time.perf_counter()
        process = start("replay", path, settings=settings, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            stored = {partition_field(part): Position(end).encode() for part, end in topics.ends(partitions).items()}
            fields = list(chain.from_iterable(stored.items()))
            store.on_each(lambda keys, fields=fields: [("HSET", key, *fields) for key in keys.offsets.values()])
            time.sleep(0.01)
        seconds, (_, status, usage) = time.perf_counter() - started, ended
        assert status == 0, process.stderr.read()
        check_arrival(topics, partitions, rows)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def check_arrival(topics, partitions, rows):
    """The broker got every row, and those that it still holds are in time order."""
    assert sum(topics.ends(partitions).values()) == rows
    held = topics.read({partition: topics.bounds(partition)[0] for partition in partitions})
    for _, messages in groupby(sorted(held, key=partition_of), partition_of):
        times = (json.loads(message.value())["timestamp"] for message in messages)
        assert all(earlier <= later for earlier, later in pairwise(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000, help="rows of the longer log")
    longest = parser.parse_args().rows
    results = {}
    with tempfile.TemporaryDirectory() as folder, embedded_servers(Path(folder) / "redis") as servers:
        path = Path(folder) / "log.csv"
        for rows in (longest // 10, longest):
            generate(path, rows)
            results[rows] = measure(path, rows, servers.new_model())
    print("| Rows | Wall, s | CPU, s | Rows/s | Peak memory, MB |\n|---|---|---|---|---|")
    for rows, (wall, cpu, peak) in results.items():
        print(f"| {rows:,} | {wall:.1f} | {cpu:.1f} | {rows / wall:,.0f} | {peak / 1e6:,.0f} |")
    wall, cpu, peak = np.divide(results[longest], results[longest // 10])
    print(f"| Ratio | {wall:.1f} | {cpu:.1f} | | {peak:.1f} |")


if __name__ == "__main__":
    main()

"""Accuracy and counts with 1, 2, 4 and 8 consumer processes in one group, on MovieLens 1M at a steady rate."""

import argparse
import subprocess
from collections import Counter

import numpy as np

from benchmarks.real_logs import path_of
from benchmarks.streams import durable_model, movielens
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import stored_counts
from tests.harness import consumer_group, eventually, running

PARTITIONS = 8
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def learn(count, rate, events):
    options = {"session.timeout.ms": 8_000}
    with (
        durable_model(PARTITIONS, rolling_window=len(events), kafka_options=options) as settings,
        consumer_group(settings, count, PARTITIONS),
    ):
        store = Store(settings, BULK_SECONDS)
        with (
            running("replay", path_of("ml-1m"), "--rate", rate, "--wait", settings=settings, **QUIET) as replay,
            store.client() as client,
        ):
            # As in `evaluate`, ranking counts after the first fifth.
            eventually(lambda: sum(store.offsets().values()) >= len(events) // 5, 3_600)
            first = client.strlen(store.home.hits)
            assert replay.wait() == 0
            hits = np.frombuffer(client.get(store.home.hits)[first:], "<f4")[::2]
        return read_figures(store), hits, counts_are_exact(store, events)


def counts_are_exact(store, events):
    return stored_counts(store) == tuple(Counter(events[name]) for name in ("user_id", "item_id"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--consumers", type=int, nargs="+", choices=[1, 2, 4, 8], default=[1, 2, 4, 8])
    parser.add_argument("--rate", type=int, default=10_000)
    arguments, events = parser.parse_args(), movielens()
    print("| Consumers | Learned | All counts exact | RMSE | Live hit rate at 10 |\n|--:|--:|---|--:|--:|")
    for count in arguments.consumers:
        figures, ranked, exact = learn(count, arguments.rate, events)
        hits, rankings = ranked.mean(), len(ranked)
        print(
            f"| {count} | {figures.events_learned:,} | {'yes' if exact else 'NO'} | {figures.rolling_rmse:.4f} "
            f"| {hits:.3f} ± {1.96 * np.sqrt(hits * (1 - hits) / rankings):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

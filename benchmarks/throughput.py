"""From Kafka to committed in Redis with one consumer, beside River in memory and beside the obvious design."""

import argparse
import subprocess
import sys
import time

import numpy as np
import psutil

from benchmarks.real_logs import path_of
from benchmarks.river_script import biased_mf
from benchmarks.streams import (
    BROKER,
    PARTITIONS,
    Cost,
    as_messages,
    broker_process,
    consumers,
    drain,
    durable_model,
    measuring,
    movielens,
    produce,
    redis_process,
    wide,
)
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.figures.totals import read_figures
from tests.harness import run

_OBVIOUS_EVENTS = 50_000
"""Its cost does not depend on how many there are."""


def river_in_memory(events):
    rows, model, predictions = events.drop("timestamp").rows(), biased_mf(), []
    start = time.perf_counter()
    for user, item, rating in rows:
        predictions.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    each = (time.perf_counter() - start) / len(rows) * 1e6
    return Cost(each, each, 0, 0), np.sqrt(np.mean((np.clip(predictions, 1, 5) - events["rating"].to_numpy()) ** 2))


def backlog(messages):
    with durable_model() as settings, consumers(settings) as (consumer,):
        cost = drain(settings, consumer, messages)
        assert read_figures(Store(settings, BULK_SECONDS))[:2] == (len(messages) + 1, 0)
    return cost


def replay(events):
    """The whole command, with reading, sorting and producing on the same two cores. Also the RMSE of every rating."""
    with durable_model(4, rolling_window=events) as settings, consumers(settings) as (consumer,):
        store = Store(settings, BULK_SECONDS)
        watched = psutil.Process(consumer.pid), redis_process(store), broker_process(settings)
        with measuring(events, *watched) as costs:
            run("replay", path_of("ml-1m"), "--wait", settings=settings).check_returncode()
        figures = read_figures(store)
    assert figures[:2] == (events + 1, 0)
    return Cost(*costs), figures.rolling_rmse


def obvious(messages):
    with durable_model() as settings:
        produce(settings, messages)
        arguments = [settings.kafka, settings.redis.get_secret_value(), settings.topics[0], PARTITIONS, len(messages)]
        command = [sys.executable, "-m", "benchmarks.obvious_consumer", *map(str, arguments)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            peer.stdout.readline()
            watched = psutil.Process(peer.pid), redis_process(Store(settings)), broker_process(settings)
            with measuring(len(messages), *watched) as costs:
                print(file=peer.stdin, flush=True)
                assert peer.stdout.readline() == "done\n"
    return Cost(*costs)


def row(name, cost, peer=None, rmse=None):
    ratio = f"{peer.wall / cost.wall:.1f}" if peer else ""
    saturation = f"{cost.wall / cost.redis:.1f}" if cost.redis else ""
    times = " | ".join(f"{each:.2f}" if each else "" for each in cost)
    print(
        f"| {name} | {1e6 / cost.wall:,.0f} | {ratio} | {times} | {saturation} | {f'{rmse:.4f}' if rmse else ''} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="The fastest of this many counts, for each side.")
    runs = range(parser.parse_args().runs)
    print(f"On {BROKER}.\n")
    print("| | Events/s | Ratio | Wall µs | Consumer µs | Redis µs | Broker µs | Consumers to fill Redis | RMSE |")
    print("|---" + "|--:" * 8 + "|")
    events = movielens()
    river, rmse = min(river_in_memory(events) for _ in runs)
    row("ML-1M: River BiasedMF, in memory", river, rmse=rmse)
    row("ML-1M: a backlog, Kafka to Redis", min(backlog(as_messages(events)) for _ in runs), river)
    cost, rmse = min(replay(len(events)) for _ in runs)
    row("ML-1M: `replay --wait`, file to Redis", cost, river, rmse)
    messages = as_messages(wide(2_000_000))
    peer = min(obvious(messages[:_OBVIOUS_EVENTS]) for _ in runs)
    row("Wide: the obvious design", peer)
    row("Wide: a backlog, Kafka to Redis", min(backlog(messages) for _ in runs), peer)
    row("Wide, with all users equally active", backlog(as_messages(wide(2_000_000, user_skew=0))), peer)


if __name__ == "__main__":
    main()

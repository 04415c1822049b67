"""What more consumers and more nodes cost: CPU time by process on the wide backlog, and each node's memory."""

import argparse
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from benchmarks.streams import AS_IN_COMPOSE, PARTITIONS, as_messages, durable_servers, measuring, produce, wide
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import SHARDS
from tests.harness import changed, consumer_group
from tests.redis_cluster import RedisCluster


def nodes_of(store):
    """What `INFO` says on each node, by its process id."""
    return {int(info["process_id"]): info for info in map(store.info, range(SHARDS))}


def drain(settings, count, warm_up, backlog):
    """Returns µs an event of wall time, of all consumers' CPU and of each node's, and each node's megabytes."""
    with closing(Store(settings, BULK_SECONDS)) as store, consumer_group(settings, count, PARTITIONS) as group:
        store.wait_for(produce(settings, warm_up), 900)
        for consumer in group:
            consumer.send_signal(signal.SIGSTOP)
        ends = produce(settings, backlog)
        watched = map(psutil.Process, [*(consumer.pid for consumer in group), *nodes_of(store)])
        with measuring(len(backlog), *watched) as costs:
            for consumer in group:
                consumer.send_signal(signal.SIGCONT)
            store.wait_for(ends, 900)
        assert read_figures(store).events_learned == len(warm_up) + len(backlog)
        megabytes = [int(info["used_memory"]) / 1e6 for info in nodes_of(store).values()]
        store.on_each(lambda keys: [("EXISTS", keys.meta), ("FLUSHALL",)])
    return costs[0], sum(costs[1 : 1 + count]), costs[1 + count :], megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", nargs="+", default=["1x1", "2x1", "4x1", "1x3", "4x3"], metavar="CONSUMERSxNODES")
    given = parser.parse_args()
    warm_up, backlog = as_messages(wide(given.events // 2, seed=0)), as_messages(wide(given.events, seed=1))
    print("| Consumers | Nodes | Wall µs | Consumers' µs | Redis's µs | CPU ratio | Busiest node's µs | Its MB |")
    print("|--:" * 8 + "|")
    first = None
    with durable_servers() as servers:
        for count, nodes in (map(int, run.split("x")) for run in given.runs):
            with ExitStack() as running:
                options = {"session.timeout.ms": 120_000, "heartbeat.interval.ms": 300}
                settings = servers.new_model(PARTITIONS, kafka_options=options)
                if nodes > 1:
                    folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
                    cluster = running.enter_context(closing(RedisCluster(folder, nodes, options=AS_IN_COMPOSE)))
                    settings = changed(settings, redis=cluster.url)
                wall, consumers, redis, megabytes = drain(settings, count, warm_up, backlog)
            first = first or consumers + sum(redis)
            costs = f"{wall:.1f} | {consumers:.1f} | {sum(redis):.2f} | {(consumers + sum(redis)) / first:.2f}"
            print(f"| {count} | {nodes} | {costs} | {max(redis):.2f} | {max(megabytes):.0f} |", flush=True)


if __name__ == "__main__":
    main()

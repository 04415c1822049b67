"""The fault run: consumer processes under steady traffic and seeded faults, then an audit against the topic.

python -m tests.faults.run --faults 200 --seed 1 [--cluster]
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from stream_rec.errors import Unavailable
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.restore import restore
from stream_rec.store.connection import Store
from tests.apache_kafka import why_not
from tests.faults.audit import audit_topic, topic_ends
from tests.faults.flaky_redis import FlakyRedis
from tests.faults.traffic import Traffic, write_transaction, write_transaction_marker
from tests.harness import SHORT_SESSIONS, eventually, own_broker, start
from tests.redis_cluster import RedisCluster

PARTITIONS = 24
"""Enough for the embedded broker to keep a long run whole, which a rebuild needs."""
SESSION_SECONDS = SHORT_SESSIONS["session.timeout.ms"] / 1000


class Faults:
    """Each public method is one kind of fault."""

    def __init__(self, world, chance):
        self._world, self._chance = world, chance

    def kill_consumer(self):
        self._world.end_consumer(self._chance.choice(self._world.consumers), signal.SIGKILL)
        self._world.add_consumer()

    def crash_between_the_steps_of_a_commit(self):
        doomed = self._chance.choice(self._world.consumers)
        doomed.send_signal(signal.SIGUSR1)
        doomed.wait(120)
        self._world.end_consumer(doomed, signal.SIGKILL)
        self._world.add_consumer()

    def freeze_consumer_past_its_session(self):
        frozen = self._chance.choice(self._world.consumers)
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self._chance.uniform(1.5, 3))
        frozen.send_signal(signal.SIGCONT)

    def rebalance(self):
        if len(self._world.consumers) > 2:
            assert self._world.end_consumer(self._world.consumers[0], signal.SIGTERM) in (0, -signal.SIGSEGV)
        else:
            self._world.add_consumer()

    def fill_redis_memory(self):
        (node := self._master()).command("CONFIG", "SET", "maxmemory", 1)
        self._pause()
        node.command("CONFIG", "SET", "maxmemory", 0)

    def take_broker_away(self):
        self._world.servers.take_broker_away()
        time.sleep(self._chance.uniform(0.3, 3))
        self._world.servers.bring_broker_back()

    def leave_gaps_in_offsets(self):
        settings, partitions = self._world.settings, range(PARTITIONS)
        if self._world.servers.cluster:
            self._world.committed += write_transaction(settings, partitions, commit=True)
            write_transaction(settings, partitions, commit=False)
        else:
            for partition in partitions:
                write_transaction_marker(settings.kafka, settings.topics[0], partition)

    def empty_redis(self):
        self._master().command("FLUSHALL")

    def restore_under_consumers(self):
        back_up(self._world.store, self._world.folder / "backup")
        self._pause()
        restore(self._world.store, self._world.folder / "backup")

    def _pause(self):
        time.sleep(self._chance.uniform(0.1, 0.8))


class OneRedisFaults(Faults):
    def restart_redis_losing_commits(self):
        redis = self._world.redis
        durable = redis.log_size()
        eventually(lambda: redis.log_size() > durable)
        self._pause()
        written = redis.log_size()
        redis.kill()
        self._pause()
        redis.restart(self._chance.randrange(durable, written))

    def lose_a_commits_reply(self):
        self._world.redis.lose_a_reply.set()
        eventually(lambda: not self._world.redis.lose_a_reply.is_set())

    def _master(self):
        return self._world.redis


class ClusterFaults(Faults):
    def kill_a_master_with_its_replica_behind(self):
        cluster = self._world.redis
        cluster.cut_off_replica(master := self._master())
        self._pause()
        self._world.settle()
        cluster.fail_over(master)

    def move_slots(self):
        """Two shards change places, so that no master is left without slots."""
        cluster, keys = self._world.redis, [own.meta for own in self._chance.sample(self._world.store.keys, 2)]
        for key, target in zip(keys, [cluster.owner(key) for key in keys[::-1]], strict=True):
            cluster.move_slot(key, target, pause=lambda: time.sleep(self._chance.uniform(0, 0.05)))

    def add_a_node_and_remove_it(self):
        cluster, key = self._world.redis, self._chance.choice(self._world.store.keys).meta
        owner, newcomer = cluster.owner(key), cluster.add_master()
        cluster.move_slot(key, newcomer)
        self._world.settle()
        cluster.move_slot(key, owner)
        cluster.remove_master(newcomer)

    def _master(self):
        return self._chance.choice(self._world.redis.masters)


def kinds_of(faults):
    return [name for name in dir(faults) if not name.startswith("_")]


class World:
    def __init__(self, folder, resources, on_cluster):
        self.folder = folder
        redis = RedisCluster(folder / "redis", with_replicas=True) if on_cluster else FlakyRedis(folder / "redis")
        self.redis = resources.enter_context(closing(redis))
        # A killed broker comes back no sooner than its old session ends.
        quick_return = {"broker.session.timeout.ms": 1_500, "broker.heartbeat.interval.ms": 200}
        self.servers = resources.enter_context(own_broker(folder, self.redis.url, properties=quick_return))
        # The cache is smaller than the number of users, so it is emptied and refilled all the time.
        self.settings = self.servers.new_model(
            PARTITIONS, cached_users=300, batch_size=10_000, kafka_options=SHORT_SESSIONS
        )
        self.store = resources.enter_context(closing(Store(self.settings, 30)))
        self.committed = []
        """The values that transactions have added to the traffic."""
        self.log = resources.enter_context((folder / "consumers.log").open("a"))
        self.consumers, self._started, self.client_crashes = [], 0, 0
        resources.callback(lambda: [self.end_consumer(each, signal.SIGKILL) for each in list(self.consumers)])

    def add_consumer(self):
        self.consumers.append(start("consume", settings=self.settings, module="tests.faults.mortal", stderr=self.log))
        self._started += 1

    def end_consumer(self, consumer, ending):
        self.consumers.remove(consumer)
        consumer.send_signal(ending)
        return consumer.wait(60)

    def settle(self):
        """Wait until all that is now in the topic has been learned, so that the next fault meets working consumers."""
        ends = topic_ends(self.settings)

        def caught_up():
            said = (self.folder / "consumers.log").read_text()
            for ended in [consumer for consumer in self.consumers if consumer.poll() is not None]:
                # librdkafka's sticky assignor can crash in a rebalance after the mock broker returns. That is one
                # more sudden death to survive. A crash in our own code would be marked "Current thread".
                assert (ended.returncode, "Current thread" in said) == (-signal.SIGSEGV, False), said[-3_000:]
                self.client_crashes += 1
                self.consumers.remove(ended)
                self.add_consumer()
            with suppress(Unavailable):
                self.store.wait_for(ends, 0.5)
                return said.count("Consuming") >= self._started

        eventually(caught_up, 300)


def fault_run(faults, seed, folder, on_cluster):
    """Return how often each kind of fault struck, and how many events were checked. Raises if any is wrong."""
    chance, striking = random.Random(seed), ClusterFaults if on_cluster else OneRedisFaults
    kinds = kinds_of(striking)
    # Every kind once in each round, in a new order.
    plan = [kind for _ in range(faults) for kind in chance.sample(kinds, len(kinds))][:faults]
    with ExitStack() as resources:
        world = World(folder, resources, on_cluster)
        world.add_consumer()
        world.add_consumer()
        with closing(Traffic(world.settings, seed)) as traffic:
            for number, kind in enumerate(plan, 1):
                world.settle()
                time.sleep(chance.uniform(0, 0.3))
                print(f"{number}/{faults} {kind}", file=sys.stderr)
                getattr(striking(world, chance), kind)()
        world.settle()
        print(f"librdkafka crashed {world.client_crashes} times", file=sys.stderr)
        return Counter(plan), audit_topic(world.settings, traffic, world.committed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cluster", action="store_true", help="on three masters with replicas")
    arguments = parser.parse_args()
    print(f"On the embedded broker. {reason}." if (reason := why_not()) else "On Apache Kafka.")
    with tempfile.TemporaryDirectory() as folder:
        struck, events = fault_run(arguments.faults, arguments.seed, Path(folder), arguments.cluster)
    for kind, times in sorted(struck.items()):
        print(f"{times:5} {kind.replace('_', ' ')}")
    print(f"{struck.total()} faults survived. {events:,} events checked: none lost, none learned twice.")


if __name__ == "__main__":
    main()

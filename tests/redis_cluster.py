"""A real Redis Cluster on loopback, whose nodes a test can add, cut off and kill, and whose slots it can move."""

import subprocess
from contextlib import ExitStack, suppress

import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from stream_rec.local.redis_server import find_redis_server
from tests.harness import eventually, free_port

SLOTS = 16_384
_OPTIONS = {
    "bind": "127.0.0.1",
    "save": "",
    "cluster-enabled": "yes",
    "cluster-node-timeout": 1_000,
    "cluster-replica-validity-factor": 0,
    "cluster-allow-replica-migration": "no",
    "repl-diskless-sync-delay": 0,
    "logfile": "redis.log",
}


class Node:
    def __init__(self, folder, program, options):
        self.port, self._bus_port = free_port(), free_port()
        self._folder = folder / str(self.port)
        self._folder.mkdir(parents=True)
        given = _OPTIONS | {"port": self.port, "cluster-port": self._bus_port}
        self._command = [
            program,
            *(str(word) for name, value in given.items() for word in (f"--{name}", value)),
            *options,
        ]
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 0))
        self.start()
        self.id = self.command("CLUSTER", "MYID").decode()

    def start(self):
        def answers():
            assert self.process.poll() is None, (self._folder / "redis.log").read_text()
            with suppress(redis.ConnectionError):
                return self.client.ping()

        self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(answers)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()

    def command(self, *words):
        return self.client.execute_command(*words)

    def meet(self, other):
        self.command("CLUSTER", "MEET", "127.0.0.1", other.port, other._bus_port)

    def view(self):
        """For each node that this one knows, its flags, its master's id and its slots."""
        lines = map(str.split, self.command("CLUSTER", "NODES").decode().splitlines())
        return {node: (set(flags.split(",")) - {"myself"}, master, rest[4:]) for node, _, flags, master, *rest in lines}

    @property
    def replication(self):
        return self.client.info("replication")


class RedisCluster:
    def __init__(self, folder, masters=3, with_replicas=False, program=None, options=()):
        self._start = lambda: Node(folder, program or find_redis_server(), options)
        self._running, self.nodes = ExitStack(), []
        try:
            for number in range(masters):
                self._new_node().command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
                slots = SLOTS * number // masters, SLOTS * (number + 1) // masters - 1
                self.nodes[-1].command("CLUSTER", "ADDSLOTSRANGE", *slots)
            self._join(self.nodes[1:])
            if with_replicas:
                self._add_replicas(self.masters)
        except BaseException:
            self.close()
            raise
        self.url = f"redis://127.0.0.1:{self.nodes[0].port}"

    def close(self):
        self._running.close()

    @property
    def masters(self):
        return [node for node in self.nodes if node.replication["role"] == "master"]

    def owner(self, key):
        slot = key_slot(key.encode())
        owner = next(found[2] for found in self.nodes[0].command("CLUSTER", "SLOTS") if found[0] <= slot <= found[1])
        return next(node for node in self.nodes if node.port == owner[1])

    def add_master(self, with_replica=False):
        self._join([node := self._new_node()])
        self._add_replicas([node] * with_replica)
        return node

    def remove_master(self, master):
        """It must have no slots."""
        leaving = [master, *self._replicas_of(master)]
        self.nodes = [node for node in self.nodes if node not in leaving]
        for gone in leaving:
            gone.kill()
            for node in self.nodes:
                with suppress(redis.ResponseError):  # Another node may have told it already.
                    node.command("CLUSTER", "FORGET", gone.id)
        self._await_agreement()

    def move_slot(self, key, target, pause=lambda: None):
        """As `redis-cli --cluster reshard` does, but one key at a time, with a pause after each."""
        slot, source = key_slot(key.encode()), self.owner(key)
        if source is target:
            return
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.command("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 10_000)
            pause()
        for node in dict.fromkeys([target, source, *self.masters]):
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        self._await_agreement()

    def cut_off_replica(self, master):
        """With a wrong password it cannot come back, so it misses all that follows."""
        (replica,) = self._replicas_of(master)
        eventually(lambda: replica.replication["master_link_status"] == "up")
        replica.command("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
        master.client.client_kill_filter(_type="replica")

    def fail_over(self, master):
        """Kill it, and start it again as a replica once its own has taken its place."""
        (replica,) = self._replicas_of(master)
        master.kill()
        eventually(lambda: replica.replication["role"] == "master")
        replica.command("CONFIG", "SET", "masteruser", "", "masterauth", "")
        master.start()
        eventually(lambda: master.replication.get("master_link_status") == "up")
        self._await_agreement()

    def _new_node(self):
        self.nodes.append(node := self._start())
        self._running.callback(node.kill)
        return node

    def _replicas_of(self, master):
        return [node for node in self.nodes if node.replication.get("master_port") == master.port]

    def _add_replicas(self, masters):
        self._join(replicas := [self._new_node() for _ in masters])
        for replica, master in zip(replicas, masters, strict=True):
            replica.command("CLUSTER", "REPLICATE", master.id)
        eventually(lambda: all(node.replication.get("master_link_status") == "up" for node in replicas))
        self._await_agreement()

    def _join(self, newcomers):
        for node in newcomers:
            for other in self.nodes[: self.nodes.index(node)]:
                node.meet(other)
        self._await_agreement()

    def _await_agreement(self):
        def agree():
            first, *others = (node.view() for node in self.nodes)
            is_up = all(b"cluster_state:ok" in node.command("CLUSTER", "INFO") for node in self.nodes)
            is_calm = all(flags <= {"master", "slave"} for flags, *_ in first.values())
            return is_up and is_calm and len(first) == len(self.nodes) and all(view == first for view in others)

        eventually(agree)

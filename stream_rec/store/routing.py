"""Sending each shard's commands to the node that owns it. One Redis is the case in which no node ever redirects.

redis-py's Cluster client sends a command again when its reply is lost, which a commit must never be.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import hiredis
import redis
from redis.exceptions import AskError, MovedError, TryAgainError

from stream_rec.settings import Settings
from stream_rec.store.clients import node_pool, open_client
from stream_rec.store.failures import FAILURES, explain

Command = tuple[Any, ...]
Commands = Mapping[int, Sequence[Command]]
"""By shard."""
Replies = dict[int, list[Any]]

_MOVING_SECONDS = 0.01


class Router:
    """Safe to share between threads. Nodes are named by their addresses."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._resources = ExitStack()
        self.first_client, self.address = open_client(settings, timeout, self._resources)
        self._pools: dict[str, redis.ConnectionPool] = {self.address: self.first_client.connection_pool}
        self.owners: defaultdict[int, str] = defaultdict(lambda: self.address)

    def close(self) -> None:
        self._resources.close()

    def run(self, commands: Commands, atomically: bool = False) -> Replies:
        """Each shard's commands run in order. Only one Redis can run those of several shards `atomically`."""
        deadline, replies = time.monotonic() + self._timeout, {shard: list[Any]() for shard in commands}
        asking: dict[int, str] = {}
        while commands:
            unanswered, sent = {}, self._send(commands, asking, atomically)
            asking = {}
            for shard, (node, received) in sent.items():
                error = received.pop() if received and isinstance(received[-1], redis.ResponseError) else None
                replies[shard] += received
                if rest := commands[shard][len(received) :]:
                    unanswered[shard] = rest
                if error:
                    with self.explaining(node):
                        asking |= self._redirect(shard, node, error, deadline)
            commands = unanswered
        return replies

    @contextmanager
    def explaining(self, node: str) -> Iterator[None]:
        """A block in which this node's errors become ours."""
        try:
            yield
        except FAILURES as error:
            if isinstance(error, redis.ReadOnlyError):
                self._pools[node].disconnect(inuse_connections=False)
            elif not isinstance(error, redis.ResponseError):
                self._avoid(node)
            raise explain(error, node, self._settings) from None

    def _send(
        self, commands: Commands, asking: Mapping[int, str], atomically: bool
    ) -> dict[int, tuple[str, list[Any]]]:
        """Each shard's node, and its replies up to the first error. All nodes work at once."""
        by_node: defaultdict[str, dict[int, Sequence[Command]]] = defaultdict(dict)
        for shard, own in commands.items():
            by_node[asking.get(shard) or self.owners[shard]][shard] = [("ASKING",), own[0]] if shard in asking else own
        connections, answers = dict[str, Any](), {}
        try:
            for node, shards in by_node.items():
                packed = [hiredis.pack_command(command) for own in shards.values() for command in own]
                with self.explaining(node):
                    connections[node] = self._pools[node].get_connection()
                    connections[node].send_packed_command([b"".join(_in_transaction(packed) if atomically else packed)])
            for node, shards in by_node.items():
                with self.explaining(node):
                    received = _receive(connections[node], sum(map(len, shards.values())), atomically)
                self._pools[node].release(connections.pop(node))
                for shard, own in shards.items():
                    answers[shard] = node, _until_error(received[shard in asking : len(own)])
                    del received[: len(own)]
        finally:
            for node, connection in connections.items():
                connection.disconnect()  # It may have replies that nobody has read.
                self._pools[node].release(connection)
        return answers

    def _redirect(self, shard: int, node: str, error: redis.ResponseError, deadline: float) -> dict[int, str]:
        """Raises unless the command was not run because its slot has moved or is moving. Returns whom to ask once."""
        if not isinstance(error, AskError | TryAgainError) or time.monotonic() > deadline:
            raise error
        if isinstance(error, TryAgainError):
            time.sleep(_MOVING_SECONDS)
            return {}
        host = error.host or node.rpartition(":")[0]
        if (target := f"{host}:{error.port}") not in self._pools:
            self._pools[target] = pool = node_pool(self._settings, self._timeout, host, error.port)
            self._resources.callback(pool.disconnect)
        if not isinstance(error, MovedError):
            return {shard: target}
        self.owners[shard] = target
        return {}

    def _avoid(self, node: str) -> None:
        """Ask the next node that we know. After a failover, it names the new owner."""
        nodes = list(self._pools)
        following = nodes[(nodes.index(node) + 1) % len(nodes)]
        self.owners.update({shard: following for shard, owner in list(self.owners.items()) if owner == node})


def _in_transaction(packed: list[bytes]) -> list[bytes]:
    return [hiredis.pack_command(("MULTI",)), *packed, hiredis.pack_command(("EXEC",))]


def _receive(connection: Any, count: int, atomically: bool) -> list[Any]:
    replies = []
    for _ in range(count + 2 * atomically):
        try:
            replies.append(connection.read_response())
        except redis.ResponseError as error:
            replies.append(error)
    if atomically and isinstance(first_error := _until_error(replies)[-1], redis.ResponseError):
        raise first_error
    return replies[-1] if atomically else replies


def _until_error(replies: list[Any]) -> list[Any]:
    for place, reply in enumerate(replies):
        if isinstance(reply, redis.ResponseError):
            return replies[: place + 1]
    return replies

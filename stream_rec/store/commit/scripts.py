"""A commit to one shard: one script that checks all its conditions, and then makes all its writes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from itertools import chain, compress
from operator import length_hint, not_
from typing import Any

from stream_rec.errors import RedisFull
from stream_rec.store.connection import Store, in_chunks
from stream_rec.store.keys import HOME, ShardKeys
from stream_rec.store.routing import Command


class Refusal(Enum):
    """Why a shard wrote nothing. Where several reasons hold, it gives the first."""

    REPLACED = b"replaced"
    """The model or its settings are not those that the commit was made for."""
    FENCED = b"fenced"
    """The offsets are not those that we last stored or read."""
    LEASED = b"leased"
    USERS_CHANGED = b"users changed"
    ITEMS_CHANGED = b"items changed"


_ARGUMENTS = 4_000
"""In one command, since Lua's `unpack` fails at 8,000."""

# ARGV holds steps, each as its length, its name, a key and further arguments. A step is a Redis command, or one of
# those below, which the methods of `ShardScript` describe. Redis does not roll a script back, so ACLs are asked first.
_SCRIPT = b"""
local call, steps = redis.call, {}
function steps.starts(key, at, last)
    for at = at + 1, last, 2 do
        local value, start = call('HGET', key, ARGV[at]), ARGV[at + 1]
        if (start == '' and value) or (value or ''):sub(1, #start) ~= start then return true end
    end
end
function steps.versions(key, at)
    local pairs, fields = ARGV[at + 1], {}
    for n = 1, #pairs / 20 do fields[n] = pairs:sub(20 * n - 19, 20 * n - 4) end
    for n, value in ipairs(call('HMGET', key, unpack(fields))) do
        if (value or '\\0\\0\\0\\0'):sub(1, 4) ~= pairs:sub(20 * n - 3, 20 * n) then return true end
    end
end
function steps.lacks(key, at, last)
    for _, score in ipairs(call('ZMSCORE', key, unpack(ARGV, at + 1, last))) do
        if score then return true end
    end
end
function steps.unleased(key, at)
    return (call('GET', key) or ARGV[at + 1]) ~= ARGV[at + 1]
end
function steps.append(key, at, last)
    local field, token, changed, rows, per_row, least, most = unpack(ARGV, at, last)
    local head = call('HGET', KEYS[1], field)
    local written = tonumber(head:match('%d+'))
    local length = math.min(math.max(call('HLEN', rows) * per_row, tonumber(least)), tonumber(most))
    local id, oldest = ('%d-%s'):format(written + 100 + #changed, token), math.max(written - length, 0)
    call('XADD', key, 'MINID', ('%d'):format(oldest), id, 'after', head, 'changed', changed)
    call('HSET', KEYS[1], field, id)
end
function steps.roll(key, at, last)
    local places, field, size, data = unpack(ARGV, at, last)
    local place = tonumber(call('HGET', places, field) or 0)
    call('SETRANGE', key, place, data:sub(1, size - place))
    if #data > size - place then call('SETRANGE', key, 0, data:sub(size - place + 1)) end
    call('HSET', places, field, (place + #data) % size)
end
function steps.move(key, at)
    if call('EXISTS', key) == 1 then call('RENAME', key, ARGV[at]) end
end
local at = 1
while redis.acl_check_cmd and at <= #ARGV do
    local last = at + ARGV[at]
    if not (steps[ARGV[at + 1]] or redis.acl_check_cmd(unpack(ARGV, at + 1, math.min(last, at + 5)))) then
        call(unpack(ARGV, at + 1, last))
    end
    at = last + 1
end
at = 1
while at <= #ARGV do
    local step, last = steps[ARGV[at + 1]], at + ARGV[at]
    if not step then
        call(unpack(ARGV, at + 1, last))
    elseif step(ARGV[at + 2], at + 3, last) then
        return {ARGV[at + 3]}
    end
    at = last + 1
end
return call('HGET', KEYS[1], 'items') or ''
"""


class ShardScript:
    def __init__(self, keys: ShardKeys) -> None:
        self.keys = keys
        self.named_keys = dict.fromkeys([keys.meta])
        self._checks: dict[Refusal, list[Any]] = {refusal: [] for refusal in Refusal}
        self._writes: list[Any] = []

    def expect(self, refusal: Refusal, key: str, starts: Mapping[Any, bytes]) -> None:
        """Each of these fields of a hash must start so. With an empty start, it must not exist."""
        if starts:
            self._check(refusal, "starts", key, *chain.from_iterable(starts.items()))

    def expect_versions(self, keys_and_versions: bytes) -> None:
        """Each user's key is followed by the first four bytes of their record, or by zeros if they have none."""
        for chunk in in_chunks(keys_and_versions, 20 * _ARGUMENTS):
            self._check(Refusal.USERS_CHANGED, "versions", self.keys.users, chunk)

    def expect_lacking(self, key: str, members: Sequence[bytes]) -> None:
        for chunk in in_chunks(members, _ARGUMENTS):
            self._check(Refusal.USERS_CHANGED, "lacks", key, *chunk)

    def expect_no_lease_but(self, token: bytes) -> None:
        self._check(Refusal.LEASED, "unleased", self.keys.lease, token)

    def call(self, command: str, key: str, *arguments: Any, other_key: str | None = None) -> None:
        """`other_key` is one that the arguments name."""
        self._add(self._writes, command, key, *arguments)
        if other_key:
            self.named_keys[other_key] = None

    def call_for_each(self, command: str, key: str, arguments: Sequence[Any], *options: str) -> None:
        """For a command that takes any number of arguments, or of pairs of them."""
        for chunk in in_chunks(arguments, _ARGUMENTS):
            self.call(command, key, *options, *chunk)

    def set_fields(self, key: str, fields: Sequence[Any], values: Sequence[bytes | None]) -> None:
        """An empty value deletes its field."""
        self.call_for_each("HSET", key, [*chain.from_iterable(compress(zip(fields, values, strict=True), values))])
        if not all(values):
            self.call_for_each("HDEL", key, [*compress(fields, map(not_, values))])

    def set_scores(self, key: str, scores: Mapping[Any, Any], *options: str) -> None:
        self.call_for_each("ZADD", key, [*chain.from_iterable(zip(scores.values(), scores, strict=True))], *options)

    def roll(self, ring: str, size: int, data: bytes) -> None:
        """Write over the oldest bytes of a ring buffer, whose next place is kept among the counts."""
        counts = self.keys.counts
        self.call("roll", ring, counts, self.keys.name_of(ring), size, data[-size:], other_key=counts)

    def move(self, key: str, target: str) -> None:
        """Rename the key, if it exists."""
        self.call("move", key, target, other_key=target)

    @property
    def size(self) -> int:
        """About how many bytes it writes."""
        return sum(map(length_hint, self._writes))

    def command(self, writes: bool = True) -> Command:
        checks = chain.from_iterable(self._checks.values())
        return "EVAL", _SCRIPT, len(self.named_keys), *self.named_keys, *checks, *(self._writes if writes else ())

    def _check(self, refusal: Refusal, name: str, key: str, *arguments: Any) -> None:
        self._add(self._checks[refusal], name, key, refusal.value, *arguments)

    def _add(self, steps: list[Any], name: str, key: str, *arguments: Any) -> None:
        self.named_keys[key] = None
        steps += len(arguments) + 2, name, key
        steps += arguments


class Scripts(dict[int, ShardScript]):
    """A script for each shard that is named."""

    def __init__(self, keys: Sequence[ShardKeys]) -> None:
        self._keys = keys

    def __missing__(self, shard: int) -> ShardScript:
        self[shard] = ShardScript(self._keys[shard])
        return self[shard]


def run_scripts(store: Store, scripts: Mapping[int, ShardScript], writes: bool = True) -> dict[int, bytes | Refusal]:
    """For each shard, why it refused, or else the head of its items' feed. Without `writes`, they only check.

    Shards commit independently. But where no topic could make up for a half-finished round, they commit in one step.
    """
    commands = {shard: [script.command(writes)] for shard, script in sorted(scripts.items())}
    replies = store.run(commands, atomically=writes and not store.settings.deployment.has_durable_topic)
    return {shard: Refusal(reply[0]) if isinstance(reply, list) else reply for shard, (reply,) in replies.items()}


def check_rights(store: Store) -> None:
    """Try each kind of write, since Redis 6.2 would stop a commit halfway at one that our user may not make."""
    script, key = ShardScript(store.home), store.home.named("probe")
    for command, *arguments in (
        *(("UNLINK",), ("HSET", 1, 1), ("HSETNX", 1, 1), ("HINCRBY", 1, 1), ("HDEL", 1), ("ZADD", 1, 1), ("ZREM", 1)),
        *(("ZREMRANGEBYRANK", 0, 0), ("ZREMRANGEBYSCORE", 0, 0), ("SETRANGE", 0, 1), ("UNLINK",), ("RPUSH", 1)),
        *(("UNLINK",), ("XADD", "*", 1, 1), ("RENAME", key), ("UNLINK",)),
    ):
        script.call(command, key, *arguments)
    with suppress(RedisFull):
        run_scripts(store, {HOME: script})

"""The change feeds. A commit adds an entry that names what it changed, so every process can keep its copies current.

An entry's id is `<bytes written so far>-<token>`, and each entry names the one before it. A reader whose last id
is no longer in the chain has fallen too far behind, or the shard was replaced or rolled back. Either way it reloads.
"""

import secrets
import time

from stream_rec.store.commit.scripts import ShardScript
from stream_rec.store.connection import Store
from stream_rec.store.keys import SIDES, USER_KEY_BYTES, Side

Head = bytes | None
"""The id of a feed's last entry. A shard that holds no model has none."""

_BYTES_PER_ROW = {"users": USER_KEY_BYTES, "items": 256}
"""A feed's length grows with its shard, since a larger one is slower to reload."""
_SHORTEST, _LONGEST = 32 * 1024, 8 * 1024 * 1024


class FeedGap(Exception):
    """The feed does not continue from the reader's last entry, so the reader must reload."""


def new_token() -> int:
    """Tells a round of scripts from all others, and about when it was sent."""
    return time.time_ns() // 2**20 * 2**20 + secrets.randbits(20)


def token_of(head: Head) -> bytes:
    return (head or b"").partition(b"-")[2]


def start(script: ShardScript, token: int) -> None:
    """Begin new chains, which invalidates every cache."""
    for side in SIDES:
        script.call("HSET", script.keys.meta, side, b"0-%d" % token)
        script.call("UNLINK", script.keys.feed[side])


def append(script: ShardScript, side: Side, token: int, changed: bytes) -> None:
    rows = script.keys.users if side == "users" else script.keys.names
    arguments = side, token, changed, rows, _BYTES_PER_ROW[side], _SHORTEST, _LONGEST
    script.call("append", script.keys.feed[side], *arguments, other_key=rows)


def read_heads(store: Store, side: Side) -> list[Head]:
    return [head for (head,) in store.on_each(lambda keys: [("HGET", keys.meta, side)])]


def read_changes(store: Store, side: Side, cursors: list[Head]) -> tuple[list[Head], list[bytes]]:
    """By shard: its head, and what changed since its cursor. Raises `FeedGap`."""
    reads = {
        shard: [("HGET", keys.meta, side), ("XRANGE", keys.feed[side], b"(" + (cursor or b"0-0"), "+")]
        for shard, (keys, cursor) in enumerate(zip(store.keys, cursors, strict=True))
    }
    heads, changes = [], []
    for cursor, (head, entries) in zip(cursors, store.run(reads).values(), strict=True):
        if (entries[0][1][1] if entries else head) != cursor:
            raise FeedGap
        heads.append(entries[-1][0] if entries else cursor)
        changes.append(b"".join(fields[3] for _, fields in entries))
    return heads, changes


def split(changed: bytes, width: int) -> list[bytes]:
    """The distinct fields that entries name."""
    return list(dict.fromkeys(changed[at : at + width] for at in range(0, len(changed), width)))

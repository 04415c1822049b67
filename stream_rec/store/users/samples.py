"""A few users' keys, at a cost that does not grow with their number."""

from stream_rec.store.commit import feed
from stream_rec.store.connection import Store
from stream_rec.store.keys import SHARDS, USER_KEY_BYTES


def some_users(store: Store, count: int) -> list[bytes]:
    """The start of each shard's scan, whose order is a hash's: a fair sample, and much the same one each time."""
    each = 2 * count // SHARDS + 1
    replies = store.on_each(lambda keys: [("HSCAN", keys.users, 0, "COUNT", each)])
    return sorted(key for ((_, found),) in replies for key in found[: 2 * each : 2])[:count]


def recent_users(store: Store, count: int) -> list[bytes]:
    """Users whom each shard's last commit changed. Some may have been erased."""
    replies = store.on_each(lambda keys: [("XREVRANGE", keys.feed["users"], "+", "-", "COUNT", 1)])
    most = (count // SHARDS + 1) * USER_KEY_BYTES
    return feed.split(b"".join(fields[3][:most] for (entries,) in replies for _, fields in entries), USER_KEY_BYTES)

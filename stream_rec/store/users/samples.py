"""A few users' keys, at a cost that does not grow with their number."""

from stream_rec.store.commit import feed
from stream_rec.store.connection import Store
from stream_rec.store.keys import SHARDS, USER_KEY_BYTES

_RECENT_COMMITS = 8


def some_users(store: Store, count: int) -> list[bytes]:
    """The start of each shard's scan, whose order is a hash's: a fair sample, and much the same one each time."""
    each = 2 * count // SHARDS + 1
    replies = store.on_each(lambda keys: [("HSCAN", keys.users, 0, "COUNT", each)])
    return sorted(key for ((_, found),) in replies for key in found[: 2 * each : 2])[:count]


def recent_users(store: Store, count: int) -> list[bytes]:
    """Users whom the last commits changed. Some may have been erased."""
    replies = store.on_each(lambda keys: [("XREVRANGE", keys.feed["users"], "+", "-", "COUNT", _RECENT_COMMITS)])
    entries = [(int(feed.token_of(entry_id)), fields[3]) for (own,) in replies for entry_id, fields in own]
    recent = sorted({token for token, _ in entries})[-_RECENT_COMMITS:]
    changed = (users[: count * USER_KEY_BYTES] for token, users in sorted(entries, reverse=True) if token in recent)
    return feed.split(b"".join(changed), USER_KEY_BYTES)[:count]

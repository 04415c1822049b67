"""A few users' keys, at a cost that does not grow with their number."""

from stream_rec.store.connection import Store
from stream_rec.store.keys import USER_KEY_BYTES

_RECENT_COMMITS = 8


def some_users(store: Store, count: int) -> list[bytes]:
    """The start of a scan, whose order is a hash's: a fair sample, and much the same one each time."""
    with store.client() as client:
        _, rows = client.hscan(store.keys.users, 0, count=count)
    return list(rows)[:count]


def recent_users(store: Store, count: int) -> list[bytes]:
    """Users whom the last commits changed. Some may have been erased."""
    with store.client() as client:
        entries = client.xrevrange(store.keys.feed, count=_RECENT_COMMITS)
    packed = b"".join(entry[b"users"] for _, entry in entries)[: count * USER_KEY_BYTES]
    return list(dict.fromkeys(packed[at : at + USER_KEY_BYTES] for at in range(0, len(packed), USER_KEY_BYTES)))

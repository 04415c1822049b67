"""Rejected messages, counted by the kind of their cause. The messages themselves are not kept in Redis."""

import json
import re
from collections.abc import Iterable
from typing import Any

from stream_rec.store.connection import RedisClient, Store
from stream_rec.store.keys import RedisKeys

Reject = dict[str, Any]
"""`cause`, `topic`, `partition`, `offset` and `time` of the latest of its kind, and the `count` of those."""

_KINDS = 50
_PARTICULARS = re.compile(r"""'.*'|".*"|-?\d[\d.,e+-]*""")


def by_kind(newest_first: Iterable[Reject]) -> list[Reject]:
    """Causes are of one kind if they differ only in numbers and quoted text. The kinds seen last are kept."""
    kinds: dict[str, Reject] = {}
    for reject in newest_first:
        kind = _PARTICULARS.sub("", re.sub(r"(?<=Invalid JSON).*", "", reject["cause"]))
        kinds.setdefault(kind, reject | {"count": 0})["count"] += reject.get("count", 1)
    return list(kinds.values())[:_KINDS]


def read(client: RedisClient, keys: RedisKeys) -> list[Reject]:
    return [json.loads(text) for text in client.lrange(keys.rejects, 0, -1)]


def recent_rejects(store: Store) -> list[Reject]:
    with store.client() as client:
        return by_kind(read(client, store.keys))

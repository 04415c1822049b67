"""Rejected messages, counted by the kind of their cause. The messages themselves are not kept in Redis."""

import json
import re
from collections.abc import Iterable
from typing import Any

from stream_rec.store.commit.scripts import ShardScript
from stream_rec.store.connection import Store
from stream_rec.store.keys import HOME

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


def recent_rejects(store: Store) -> list[Reject]:
    return by_kind(map(json.loads, store.call(HOME, "LRANGE", store.home.rejects, 0, -1)))


def queue_rejects(store: Store, script: ShardScript, newest_first: Iterable[Reject]) -> None:
    """The script must check the items' head."""
    kinds = by_kind([*newest_first, *recent_rejects(store)])
    script.call("UNLINK", store.home.rejects)
    script.call("RPUSH", store.home.rejects, *map(json.dumps, kinds))

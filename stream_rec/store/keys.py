"""The Redis keys of one model. docs/storage.md describes what each holds."""

import re
from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from typing import Literal

from stream_rec.contracts.event_rules import DEFAULT_WEIGHTS, EventRules

Side = Literal["users", "items"]
"""A shard's users and its items are committed apart, so each side has offsets and a change feed of its own."""
SIDES: tuple[Side, Side] = ("users", "items")

_HASH_TAGS = (18, 3, 65, 157, 19, 2, 64, 141, 111, 23, 70, 49, 107, 0, 66, 48)
"""Their slots are evenly spaced, so the nodes of a Cluster that share the slots evenly share the shards evenly too."""
SHARDS = len(_HASH_TAGS)
HOME = 0
"""The shard that also holds the little that belongs to the whole model."""
USER_KEY_BYTES = 16


class ShardKeys:
    def __init__(self, start: str) -> None:
        self.start = start
        self.users = self.named("users")
        self.pages = self.named("pages")
        self.expiring = self.named("expiring")
        self.names = self.named("names")
        self.items = self.named("items")
        self.catalog = self.named("catalog")
        self.stamps = self.named("stamps")
        self.deleted = self.named("deleted")
        self.offsets, self.marks, self.uncounted, self.feed = (
            {side: self.named(f"{name}:{side}") for side in SIDES} for name in ("offsets", "marks", "uncounted", "feed")
        )
        self.retryable = self.named("retryable")
        self.counts = self.named("counts")
        self.variants = self.named("variants")
        self.first_lists = self.named("first_lists")
        self.last_lists = self.named("last_lists")
        # Only the home shard has these.
        self.scenarios = self.named("scenarios")
        self.logs = self.named("logs")
        self.untyped_event_ids = self.named("event_ids")
        self.errors = self.named("errors")
        self.hits = self.named("hits")
        self.rejects = self.named("rejects")
        # These coordinate running processes, as the feeds do.
        self.meta = self.named("meta")
        self.lease = self.named("lease")
        self.turn = self.named("turn")

        self.by_user = (self.users, self.pages)
        self.by_item = (self.names, self.items, self.catalog, self.stamps, self.deleted)
        self.progress = (*self.offsets.values(), *self.uncounted.values())
        """These mean something only together with the topic."""

    def named(self, name: str) -> str:
        return self.start + name

    def name_of(self, key: str) -> str:
        return key.removeprefix(self.start)

    def event_ids(self, event_type: str) -> str:
        """Each type has its own, so that a flood of impressions cannot push out the ids of purchases."""
        return self.named("event_ids:" + re.sub(r"[\s_-]", "", event_type))

    def all_event_ids(self, rules: EventRules) -> list[str]:
        types = {rules.event_type(name).name for name in (*DEFAULT_WEIGHTS, *rules.weights)}
        return [self.untyped_event_ids, *sorted(set(map(self.event_ids, types)))]

    def bounded(self, rules: EventRules) -> list[str]:
        """The keys of the state that do not grow with the users or the items."""
        return [
            *(*self.progress, *self.marks.values(), *self.all_event_ids(rules), self.retryable, self.expiring),
            *(self.counts, self.variants, self.first_lists, self.last_lists, self.errors, self.hits, self.rejects),
            *(self.scenarios, self.logs),
        ]

    def state(self, rules: EventRules) -> list[str]:
        return [*self.by_user, *self.by_item, *self.bounded(rules)]


def shard_keys(prefix: str, staged: bool = False) -> list[ShardKeys]:
    return [ShardKeys(f"{prefix}:{{{tag}}}:{'staged:' * staged}") for tag in _HASH_TAGS]


def user_key(secret: bytes, user_id: str) -> bytes:
    """The field under which a user is stored. It is all that the feed, or an erasure, keeps of their id."""
    return blake2b(secret + user_id.encode(errors="surrogatepass"), digest_size=USER_KEY_BYTES).digest()


def shard_of(key: bytes) -> int:
    """For a user's key, or any other hash."""
    return key[0] % SHARDS


def by_shard(keys: Iterable[bytes]) -> dict[int, list[bytes]]:
    groups = defaultdict(list)
    for key in keys:
        groups[key[0] % SHARDS].append(key)
    return groups

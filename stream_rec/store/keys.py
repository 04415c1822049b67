"""The Redis keys of one model. docs/storage.md describes what each holds."""

import re
from hashlib import blake2b

from stream_rec.contracts.event_rules import DEFAULT_WEIGHTS, EventRules

USER_KEY_BYTES = 16


class RedisKeys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.manifest = self.named("manifest")
        self.shared = self.named("shared")
        self.names = self.named("names")
        self.items = self.named("items")
        self.catalog = self.named("catalog")
        self.catalog_stamps = self.named("catalog_stamps")
        self.scenarios = self.named("scenarios")
        self.users = self.named("users")
        self.user_ids = self.named("user_ids")
        self.attributes = self.named("attributes")
        self.attribute_stamps = self.named("attribute_stamps")
        self.erased = self.named("erased")
        self.visitors = self.named("visitors")
        self.held_until = self.named("held_until")
        self.offsets = self.named("offsets")
        self.replays = self.named("replays")
        self.untyped_event_ids = self.named("event_ids")
        self.retryable = self.named("mendable")
        self.counts = self.named("counts")
        self.variants = self.named("variants")
        self.first_lists = self.named("first_lists")
        self.last_lists = self.named("last_lists")
        self.errors = self.named("errors")
        self.hits = self.named("hits")
        self.rejects = self.named("rejects")
        # These coordinate running processes, and are no part of the state.
        self.head = self.named("head")
        self.feed = self.named("feed")
        self.lease = self.named("turn")

        self.by_item = (self.items, self.catalog, self.catalog_stamps)
        self.by_user = (self.users, self.user_ids, self.attributes, self.attribute_stamps, self.erased, self.visitors)
        self.ab_tests = (self.variants, self.first_lists, self.last_lists)
        self.bounded = (
            *(self.manifest, self.shared, self.offsets, self.replays, self.retryable, self.held_until),
            *(self.counts, *self.ab_tests, self.errors, self.hits, self.rejects, self.scenarios),
        )
        self.state = (self.names, *self.by_item, *self.by_user, *self.bounded)
        """Every key of the state but the history pages and the event ids."""

    def named(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    def name_of(self, key: str) -> str:
        return key.removeprefix(self.named(""))

    def history(self, page: int | str) -> str:
        return self.named(f"history:{page}")

    def event_ids(self, event_type: str) -> str:
        """Each type has its own, so that a flood of impressions cannot push out the ids of purchases."""
        return self.named("event_ids:" + re.sub(r"[\s_-]", "", event_type))

    def all_event_ids(self, rules: EventRules) -> list[str]:
        types = {rules.event_type(name).name for name in (*DEFAULT_WEIGHTS, *rules.weights)}
        return [self.untyped_event_ids, *sorted(set(map(self.event_ids, types)))]


def user_key(secret: bytes, user_id: str) -> bytes:
    """The field under which a user is stored. It is all that the feed, or an erasure, keeps of their id."""
    return blake2b(secret + user_id.encode(errors="surrogatepass"), digest_size=USER_KEY_BYTES).digest()

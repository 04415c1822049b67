"""Users' attributes, as a consumer changes them. Each keeps its latest write, in whatever order writes arrive."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream_rec.contracts import limits
from stream_rec.model.item_names import attribute_tags
from stream_rec.store.commit.changes import UserChanges
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.reading import read_fields

_LONG_AGO = Stamp(0.0, 0)


class AttributeEditor:
    """Edits attributes during one batch. Users are identified by their slots in the user cache."""

    def __init__(self, working_copy: WorkingCopy, changes: UserChanges) -> None:
        self._working_copy = working_copy
        self._edited = changes.attributes

    def load(self, users: Iterable[int]) -> None:
        store, unread = self._working_copy.store, list(set(users).difference(self._edited))
        if fields := [self._working_copy.users.keys[user] for user in unread]:
            texts, stamps = (
                read_fields(store, key, fields) for key in (store.keys.attributes, store.keys.attribute_stamps)
            )
            for user, text, packed in zip(unread, texts, stamps, strict=True):
                self._edited[user] = json.loads(text or b"{}"), Stamps.parse(packed)

    def put(self, user: int, given: Mapping[str, Any], stamp: Stamp) -> None:
        """An attribute that is set again keeps its position, since a new user's start depends on their first few."""
        self.load([user])
        attributes, stamps = self._edited[user]
        for name, value in given.items():
            if stamps.accept(name, stamp):
                attributes[name] = value
        removed = [name for name in stamps if attributes.get(name) is None]
        kept = [name for name, value in attributes.items() if value is not None]
        surplus = [
            name
            for names in (kept, removed)
            for name in sorted(names, key=lambda name: stamps.get(name, _LONG_AGO))[: -limits.TAG_COUNT]
        ]
        self._keep(user, set(kept + removed).difference(surplus))

    def drop(self, user: int, is_old: Callable[[Stamp], bool]) -> None:
        self.load([user])
        attributes, stamps = self._edited[user]
        self._keep(user, {name for name in (*attributes, *stamps) if not is_old(stamps.get(name, _LONG_AGO))})

    def _keep(self, user: int, names: set[str]) -> None:
        working_copy, (attributes, stamps) = self._working_copy, self._edited[user]
        attributes = {name: value for name, value in attributes.items() if name in names and value is not None}
        self._edited[user] = attributes, Stamps({name: stamp for name, stamp in stamps.items() if name in names})
        # A tag has no row here only if another consumer has just changed this user, and then the batch starts again.
        tags = filter(working_copy.names.by_tag.__contains__, attribute_tags(working_copy.secret, attributes))
        working_copy.model.catalog.describe_user(user, working_copy.names.tags(tags))

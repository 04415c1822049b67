"""Users' attributes, as a consumer changes them. Each keeps its latest write, in whatever order writes arrive."""

from collections.abc import Callable, Mapping
from typing import Any

from stream_rec.contracts import limits
from stream_rec.model.item_names import attribute_tags
from stream_rec.model.state.rows import ROW_TAGS
from stream_rec.store.commit.stamps import Stamp, Stamps
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.users.cache import UserChanges

_LONG_AGO = Stamp(0.0, 0)


class AttributeEditor:
    """Edits attributes during one batch. Users are identified by their slots in the user cache."""

    def __init__(self, working_copy: WorkingCopy, changes: UserChanges) -> None:
        self._working_copy = working_copy
        self._cache = working_copy.users
        self._changes = changes

    def put(self, user: int, given: Mapping[str, Any], stamp: Stamp) -> None:
        """An attribute that is set again keeps its position, since a new user's start depends on their first few."""
        attributes, stamps = self._cache.attributes.setdefault(user, ({}, Stamps()))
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
        if user in self._cache.attributes:
            attributes, stamps = self._cache.attributes[user]
            self._keep(user, {name for name in (*attributes, *stamps) if not is_old(stamps.get(name, _LONG_AGO))})

    def _keep(self, user: int, names: set[str]) -> None:
        working_copy, (attributes, stamps) = self._working_copy, self._cache.attributes[user]
        attributes = {name: value for name, value in attributes.items() if name in names and value is not None}
        stamps = Stamps({name: stamp for name, stamp in stamps.items() if name in names})
        self._cache.attributes[user] = attributes, stamps
        self._changes.detailed.add(user)
        working_copy.item_cache.admit((), tags := attribute_tags(working_copy.secret, attributes)[:ROW_TAGS])
        working_copy.model.catalog.describe_user(user, working_copy.names.tags(tags))

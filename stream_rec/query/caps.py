"""`max_per`: how many items of a list may share a value."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from stream_rec.contracts.conditions import Node, constant, kind_of, members_of
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.list_query import ListQuery


class Caps:
    """Counts the items of one list, its earlier pages included. A group is a value with a cap of 1."""

    def __init__(self, query: ListQuery, listed: Iterable[int]) -> None:
        self._catalog = query.snapshot.catalog
        self._limits = {**(query.max_per or {}), "group_id": 1}
        self._counts = Counter(value for item in (*query.shown, *listed) for value in self._values(item))

    def take(self, items: Iterable[int], most: int) -> list[int]:
        """The places of the first items that fit, each of which is then counted."""
        return list(islice((place for place, item in enumerate(items) if self._take(item)), most))

    def restrict(self, item_filter: ItemFilter) -> ItemFilter:
        """Without the items whose property has a value that is used up."""
        full: dict[Node, list[object]] = {}
        for (name, kind, value), count in self._counts.items():
            if count >= self._limits[name] and name != "group_id":
                full.setdefault(Node("column", (name, kind)), []).append(value)
        for column, values in full.items():
            item_filter = item_filter.within(
                ~self._catalog.masks.of(Node("=", (column, constant(sorted(values, key=str)))))
            )
        return item_filter

    def _take(self, item: int) -> bool:
        values = self._values(item)
        if fits := all(self._counts[value] < self._limits[value[0]] for value in values):
            self._counts.update(values)
        return fits

    def _values(self, item: int) -> set[tuple[str, str, object]]:
        entry = self._catalog.entry(item)
        return {(name, kind_of(value), value) for name in self._limits for value in members_of(entry.value_of(name))}

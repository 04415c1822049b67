"""The catalogue's properties as columns, so that a filter is a few operations on arrays."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np
from cachetools import LRUCache

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.conditions import OWN_FIELDS, Kind, kind_of, members_of
from stream_rec.model.batch import Mask

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CACHED_COLUMNS = 64


class NumberColumn:
    """NaN is NULL. Booleans are 0 and 1."""

    def __init__(self, capacity: int) -> None:
        self.values = np.full(capacity, math.nan)

    def put(self, item: int, value: Any) -> None:
        self.values[item] = math.nan if value is None else value

    is_bloated = False


class TextColumn:
    """Each item has the code of its list of texts, so a comparison is made once for each distinct list."""

    def __init__(self, capacity: int, absent: tuple[str, ...] | None) -> None:
        self.codes = np.zeros(capacity, np.int32)
        self.lists: list[tuple[str, ...] | None] = [absent]
        """By code. None is NULL."""
        self._code_of = {absent: 0}
        self._codes_with: defaultdict[str, list[int]] = defaultdict(list)

    def put(self, item: int, value: Any) -> None:
        texts = self.lists[0] if value is None else members_of(value)
        code = self._code_of.setdefault(texts, len(self.lists))
        if code == len(self.lists):
            self.lists.append(texts)
            for text in texts or ():
                self._codes_with[text].append(code)
        self.codes[item] = code

    @property
    def is_bloated(self) -> bool:
        """Codes are never given back, so a property that keeps taking new values needs a new column now and then."""
        return len(self.lists) > 2 * len(self.codes) + 1_000

    def matching(self, op: str, others: Collection[str]) -> Mask:
        """By code: whether the comparison holds between any of its texts and any of these."""
        texts = others if op == "=" else (text for text in self._codes_with if any_holds(op, (text,), others))
        found = np.zeros(len(self.lists), bool)
        found[list(chain.from_iterable(self._codes_with.get(text, ()) for text in texts))] = True
        return found

    def known(self) -> Mask:
        """By code: whether it is other than NULL."""
        known = np.ones(len(self.lists), bool)
        known[0] = self.lists[0] is not None
        return known

    def empty(self) -> Mask:
        """By code: whether it is NULL or a list of nothing."""
        empty = np.zeros(len(self.lists), bool)
        empty[[0, self._code_of.get((), 0)]] = True
        return empty


def any_holds(op: str, left: Collection[Any], right: Collection[Any]) -> bool:
    return any(OPERATORS[op](one, other) for one in left for other in right)


class Columns:
    """A column is made when it is first asked for. Where items disagree on a property's kind, each kind has one."""

    def __init__(self) -> None:
        self.entries: dict[int, CatalogEntry] = {}
        self.capacity = 1
        self.category_sizes: Counter[str] = Counter()
        self._holders: Counter[tuple[str, Kind]] = Counter()
        self._columns: LRUCache[tuple[str, Kind], NumberColumn | TextColumn] = LRUCache(_CACHED_COLUMNS)

    def grow(self, capacity: int) -> None:
        for column in self._columns.values():
            if isinstance(column, TextColumn):
                column.codes = np.pad(column.codes, (0, capacity - self.capacity))
            else:
                column.values = np.pad(column.values, (0, capacity - self.capacity), constant_values=math.nan)
        self.capacity = capacity

    def put(self, entries: Mapping[int, CatalogEntry]) -> None:
        replaced = [self.entries[item] for item in entries if item in self.entries]
        self.category_sizes.subtract(name for entry in replaced for name in entry.categories)
        self.category_sizes.update(name for entry in entries.values() for name in entry.categories)
        self._holders.subtract(_held(replaced))
        self._holders.update(_held(entries.values()))
        self.entries.update(entries)
        for key, column in list(self._columns.items()):
            _fill(column, *key, entries)
            if column.is_bloated:
                del self._columns[key]

    def kinds(self, name: str) -> frozenset[Kind]:
        """Empty if no item has the property."""
        if name in OWN_FIELDS:
            return frozenset([OWN_FIELDS[name]])
        return frozenset(kind for kind in ("number", "text", "boolean") if self._holders.get((name, kind)))

    def names(self) -> list[str]:
        return sorted({name for (name, _), count in self._holders.items() if count}) + list(OWN_FIELDS)

    def numbers(self, name: str, kind: Kind = "number") -> NumberColumn:
        column = self._column(name, kind)
        assert isinstance(column, NumberColumn)
        return column

    def texts(self, name: str) -> TextColumn:
        column = self._column(name, "text")
        assert isinstance(column, TextColumn)
        return column

    def _column(self, name: str, kind: Kind) -> NumberColumn | TextColumn:
        if (name, kind) not in self._columns:
            absent = () if name == "categories" else None
            column = TextColumn(self.capacity, absent) if kind == "text" else NumberColumn(self.capacity)
            _fill(column, name, kind, self.entries)
            self._columns[name, kind] = column
        return self._columns[name, kind]


def _held(entries: Collection[CatalogEntry]) -> Counter[tuple[str, Kind]]:
    return Counter((name, kind_of(value)) for entry in entries for name, value in entry.properties.items())


def _fill(column: NumberColumn | TextColumn, name: str, kind: Kind, entries: Mapping[int, CatalogEntry]) -> None:
    for item, entry in entries.items():
        value = entry.value_of(name)
        column.put(item, value if value is not None and kind_of(value) == kind else None)

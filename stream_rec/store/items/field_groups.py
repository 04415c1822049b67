"""An item's row is stored in four field groups, so that a commit writes, and others read, only what changed.

An event changes one item's counts, but only the context vectors of the user's last dozen items, and only the target
vectors of the dozens that it is ranked against. Only a purchase changes companions.
Group g of item i is numbered 4i + g.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_rec.model.model import Model
from stream_rec.model.state.rows import as_bytes
from stream_rec.store.packing import NO_INDICES, Indices, Rows, pack, present, unpack

GROUPS = 4
_GROUP_OF_FIELD = {"target": 1, "target_squares": 1, "context": 2, "context_squares": 2, "implicit": 2}
_GROUP_OF_FIELD |= dict.fromkeys(("pairings", "companions", "companion_counts"), 3)
"""All other fields are in group 0."""
_ROWS_AT_ONCE = 1_000
"""Few enough to stay in the CPU's cache."""


class _Layout:
    def __init__(self, row: np.dtype[Any]) -> None:
        owners = np.zeros(row.itemsize, np.int8)
        for name, (kind, start, *_) in (row.fields or {}).items():
            owners[start : start + kind.itemsize] = _GROUP_OF_FIELD.get(name, 0)
        starts = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
        spans = list(map(slice, starts, [*starts[1:], row.itemsize]))
        self.spans = [[span for span in spans if owners[span.start] == group] for group in range(GROUPS)]
        """For each group, the ranges of a row's bytes that make it up."""
        self._first_words = np.array(starts) // 4
        self._spans_by_group = owners[starts, None] == np.arange(GROUPS)

    def differ(self, rows: Rows, others: Rows) -> Rows:
        """For each row and group, whether the two versions differ."""
        by_span = np.logical_or.reduceat(rows.view(np.uint32) != others.view(np.uint32), self._first_words, axis=1)
        return np.asarray(by_span @ self._spans_by_group)

    def cut(self, rows: Rows, places: Rows, group: int) -> list[bytes]:
        joined = np.concatenate([rows[places, span] for span in self.spans[group]], axis=1)
        return pack(joined.view(f"V{joined.shape[1]}")[:, 0])

    def paste(self, rows: Rows, places: Rows, group: int, values: Rows) -> None:
        start = 0
        for span in self.spans[group]:
            end = start + span.stop - span.start
            rows[places, span], start = values[:, start:end], end


layout_of = cache(_Layout)


def of_items(items: Indices) -> Indices:
    return (items[:, None] * GROUPS + np.arange(GROUPS)).astype(NO_INDICES.dtype).ravel()


def items_of(groups: Indices) -> Indices:
    return np.unique(groups // GROUPS)


def to_write(model: Model, items: Indices, only_changed: bool) -> Iterator[tuple[Indices, list[bytes]]]:
    """Numbers and values of these items' field groups: all of them, or those that differ from what is stored."""
    layout = layout_of(model.item_table.dtype)
    for start in range(0, len(items), _ROWS_AT_ONCE):
        some = items[start : start + _ROWS_AT_ONCE]
        rows = as_bytes(model.items)[some]
        wanted = (
            layout.differ(rows, as_bytes(model.changes.stored_rows(some)))
            if only_changed
            else np.ones((len(some), GROUPS))
        )
        places = [np.flatnonzero(column) for column in wanted.T]
        numbers = np.concatenate([some[chosen] * GROUPS + group for group, chosen in enumerate(places)])
        yield numbers, [*chain.from_iterable(layout.cut(rows, chosen, group) for group, chosen in enumerate(places))]


def take_in(model: Model, numbers: Indices, values: Sequence[bytes | None]) -> None:
    """Merge field groups that were read from Redis into the model. One that is not stored is in its initial state."""
    layout, found = layout_of(model.item_table.dtype), present(values)
    items, places = np.unique(numbers[found] // GROUPS, return_inverse=True)
    rows = model.changes.stored_rows(items)
    for group in range(GROUPS):
        chosen = numbers % GROUPS == group
        if count := np.count_nonzero(chosen & found):
            data = unpack(compress(values, chosen.tolist()), np.dtype(np.uint8)).reshape(count, -1)
            layout.paste(as_bytes(rows), places[chosen[found]], group, data)
    model.changes.rebase(items, rows)

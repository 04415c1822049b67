"""Which items meet a bound condition. As in SQL, a comparison with NULL is neither true nor false."""

from functools import reduce
from typing import Any

import numpy as np
from cachetools import LRUCache

from stream_rec.contracts.conditions import NULL, Node
from stream_rec.model.batch import Indices, Mask
from stream_rec.query.index.columns import OPERATORS, Columns, any_holds

Rows = Indices | slice

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CACHED_MASKS = 64


class Masks:
    """Keeps the masks of the last conditions, and of each part that AND joins. A change costs only its own rows."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._cached: LRUCache[Node, tuple[Mask, int]] = LRUCache(_CACHED_MASKS)
        """Each with the length that `_changed` had when it was last right."""
        self._changed: list[int] = []

    def note_changed(self, items: list[int]) -> None:
        self._changed += items
        if len(self._changed) > self._columns.capacity // 8:
            self.clear()

    def clear(self) -> None:
        self._cached.clear()
        self._changed = []

    def of(self, condition: Node) -> Mask:
        """By item. It holds until the catalogue changes, and must not be written to."""
        if condition.op == "and" and condition.args:
            return reduce(np.logical_and, map(self.of, condition.args))
        mask, seen = self._cached.get(condition) or (None, 0)
        with np.errstate(all="ignore"):
            if mask is None:
                mask = np.empty(self._columns.capacity, bool)
                mask[:] = self._is(True, condition, slice(None))
            elif seen < len(self._changed):
                rows = np.array(self._changed[seen:], np.int32)
                mask[rows] = self._is(True, condition, rows)
        self._cached[condition] = mask, len(self._changed)
        return mask

    def _is(self, truth: bool, node: Node, rows: Rows) -> Any:
        """Where the condition has this truth value: a mask, or one answer for all rows."""
        if node.op == "not":
            return self._is(not truth, node.args[0], rows)
        if node.op in ("and", "or", "either"):
            needs_all = node.op == ("and" if truth else "or")
            parts = [self._is(truth, part, rows) for part in node.args] or [needs_all]
            return reduce(np.logical_and if needs_all else np.logical_or, parts)
        if node.op == "is null":
            return self._is_null(node.args[0], rows) == truth
        op, (left, right) = node.op, node.args
        if left.op == "constant":
            op, left, right = _MIRRORED[op], right, left
        if left.op == "constant":
            return any_holds(op, left.args[1], right.args[1]) == truth
        is_text = left.op == "column" and left.args[1] == "text"
        return (self._compare_texts if is_text else self._compare_numbers)(truth, op, left, right, rows)

    def _is_null(self, value: Node, rows: Rows) -> Any:
        if value.op == "constant":
            return not value.args[1]
        if value.op == "column" and value.args[1] == "text":
            column = self._columns.texts(value.args[0])
            return column.empty().take(column.codes[rows])
        return np.isnan(self._numbers(value, rows))

    def _compare_texts(self, truth: bool, op: str, left: Node, right: Node, rows: Rows) -> Any:
        column = self._columns.texts(left.args[0])
        if right.op == "constant":
            return ((column.matching(op, right.args[1]) == truth) & column.known()).take(column.codes[rows])
        other = self._columns.texts(right.args[0])
        codes = column.codes[rows].astype(np.int64) * len(other.lists) + other.codes[rows]
        distinct, places = np.unique(codes, return_inverse=True)
        pairs = ((column.lists[code // len(other.lists)], other.lists[code % len(other.lists)]) for code in distinct)
        found = [
            ours is not None and theirs is not None and any_holds(op, ours, theirs) == truth for ours, theirs in pairs
        ]
        return np.array(found, bool)[places]

    def _compare_numbers(self, truth: bool, op: str, left: Node, right: Node, rows: Rows) -> Any:
        values = self._numbers(left, rows)
        if right.op == "constant" and len(members := right.args[1]) != 1:
            # Whatever holds for any member holds for the least or the greatest, equality aside.
            ends = (OPERATORS[op](values, end(members)) for end in (min, max) if members)
            holds, others = np.isin(values, members) if op == "=" else reduce(np.logical_or, ends, np.False_), 0.0
        else:
            others = self._numbers(right, rows)
            holds = OPERATORS[op](values, others)
        if truth and op != "<>":
            return holds
        return (holds == truth) & ~np.isnan(values) & ~np.isnan(others)

    def _numbers(self, value: Node, rows: Rows) -> Any:
        """NaN is NULL, and so is what a division by zero gives."""
        if value.op == "column":
            return self._columns.numbers(*value.args).values[rows]
        if value.op == "constant":
            return np.float64(np.nan if value == NULL or not value.args[1] else value.args[1][0])
        result = _ARITHMETIC[value.op](*(self._numbers(term, rows) for term in value.args))
        return np.where(np.isinf(result), np.nan, result) if value.op == "/" else result

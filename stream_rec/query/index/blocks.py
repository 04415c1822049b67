"""An exact search for the greatest `base score + vector · query`, which reads few of the vectors.

Rows lie in blocks. A block whose bound cannot reach the list is skipped. The others are scanned as 8-bit codes, and
only a row that could still reach the list is scored in full. So the result does not depend on the rows' layout.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_rec.model.batch import Floats, Indices, Mask
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.simd.lanes import WIDTH, broadcast, greater, load, smallest, store, widen
from stream_rec.model.simd.vectors import dot
from stream_rec.query.index.groups import POOLED_VARIANTS

BLOCK = 4 * WIDTH
_LARGEST_CODE = 127
_ROUNDING = 1e-4
"""Bounds are widened by this share, for the rounding of 32-bit floats."""


class Ranked(NamedTuple):
    """Best first, unless stated otherwise."""

    items: Indices
    scores: Floats


class ItemFilter(NamedTuple):
    """A row passes if it is not in `left_out`, has `until` after `now`, and is in `members`.

    An empty `until` or `members` lets every row through, and a row past the end of `until` is too new to pass.
    Equal scores go in the order of `ties`, or else of rows. Given `Groups.next` as `variants`, a row also passes if
    `until` and `members` let one of its variants through.
    """

    left_out: Indices
    now: float = 0.0
    until: NDArray[np.float64] = np.zeros(0)
    members: Mask = np.zeros(0, bool)
    ties: NDArray[np.int64] = np.zeros(0, np.int64)
    variants: Indices = np.zeros(0, np.int32)

    def without(self, rows: Indices) -> "ItemFilter":
        return ItemFilter(np.concatenate([self.left_out, rows]) if len(self.left_out) else rows, *self[1:])

    def while_listed(self, until: NDArray[np.float64], now: float) -> "ItemFilter":
        return ItemFilter(self.left_out, now, until, *self[3:])

    def within(self, members: Mask) -> "ItemFilter":
        return self._replace(members=self.members & members if len(self.members) else members)

    def allows(self, rows: Indices) -> Mask:
        passes = np.empty(len(rows), bool)
        _allow(ItemFilter(np.sort(self.left_out), *self[1:]), np.require(rows, np.int32, ("C", "W")), passes)
        return passes

    def best_of(self, found: Ranked, n: int) -> Ranked:
        """The best `n` that pass, with ties in their given order."""
        places, scores = np.empty(n, np.int32), np.empty(n, np.float32)
        count = _best_of(ItemFilter(np.sort(self.left_out), *self[1:]), *found, Ranked(places, scores))
        return Ranked(found.items[places[:count]], scores[:count])


class BaseScores(NamedTuple):
    """The part of the score that no query changes. A block's `values` count only once it is `known`."""

    ceilings: Floats
    """By block: no value in it is greater."""
    known: Mask
    values: Floats
    """By place."""


class SearchQuery(NamedTuple):
    """What to search for. `boosts` are added to the scores of the rows in `boosted`."""

    vector: Floats
    boosted: Indices = np.zeros(0, np.int32)
    boosts: Floats = np.zeros(0, np.float32)


class _Table(NamedTuple):
    rows: Indices
    """By place."""
    places: Indices
    """By row."""
    codes: NDArray[np.int8]
    """By block: every row's first dimension, then every row's second, and so on."""
    scales: Floats
    lengths: Floats
    """By block: no vector in it is longer."""
    extras: Floats
    """By place: the boost of the search in progress, and otherwise 0."""
    block_extras: Floats
    upper_bounds: Floats
    """Working space for one block."""


class BlockIndex:
    """Lays rows out in the given order, with `room` for at least so many. Vectors are padded, as the model's are."""

    def __init__(self, order: Indices, vectors: Floats, room: int) -> None:
        self.size = len(order)
        self.count = room // BLOCK + 1
        self.capacity = self.count * BLOCK
        self.rows = np.arange(self.capacity, dtype=np.int32)
        self.places = self.rows.copy()
        self.places[order] = self.rows[: self.size]
        self.rows[: self.size] = order
        codes = np.zeros((self.count, vectors.shape[1] * BLOCK), np.int8)
        scales, extras = np.zeros((2, self.capacity), np.float32)
        lengths, block_extras = np.zeros((2, self.count), np.float32)
        upper_bounds = np.zeros(BLOCK, np.float32)
        self._table = _Table(self.rows, self.places, codes, scales, lengths, extras, block_extras, upper_bounds)
        self._unknown = np.zeros(self.count, np.int32)
        self.update(self.rows[: self.size], vectors)

    def update(self, rows: Indices, vectors: Floats) -> None:
        """Take in these rows of `vectors`. New rows must be below `capacity`."""
        self.size = max(self.size, int(rows.max(initial=-1)) + 1)
        assert self.size <= min(self.capacity, len(vectors))
        self._vectors = vectors
        _encode(self._table, vectors, rows)

    def search(
        self, query: SearchQuery, base_scores: BaseScores, item_filter: ItemFilter, n: int
    ) -> tuple[Ranked, Indices]:
        """The best `n` rows of the known blocks, and the unknown blocks that may hold better ones."""
        items, scores = np.empty(n, np.int32), np.empty(n, np.float32)
        found, unknown = _search(
            self._table, self._vectors, self.size, query, base_scores, item_filter, Ranked(items, scores), self._unknown
        )
        return Ranked(items[:found], scores[:found]), self._unknown[:unknown]


@kernel
def _encode(table: _Table, vectors: Floats, rows: Indices) -> None:
    for row in rows:
        block, column = divmod(table.places[row], BLOCK)
        largest = squares = 0.0
        for value in vectors[row]:
            largest, squares = max(largest, abs(value)), squares + value * value
        scale = max(largest / _LARGEST_CODE, 1e-20)
        for dimension, value in enumerate(vectors[row]):
            table.codes[block, dimension * BLOCK + column] = math.floor(value / scale + 0.5)
        table.scales[table.places[row]] = scale
        table.lengths[block] = max(table.lengths[block], math.sqrt(squares))


@kernel
def _search(
    table: _Table,
    vectors: Floats,
    size: int,
    query: SearchQuery,
    base_scores: BaseScores,
    item_filter: ItemFilter,
    best: Ranked,
    unknown: Indices,
) -> tuple[int, int]:
    _set_extras(table, size, query, item_filter, 1.0)
    length = math.sqrt(dot(query.vector, query.vector))
    code_error = 0.0
    for value in query.vector:
        code_error += 0.51 * abs(value)
    found = waiting = 0
    least = -math.inf
    for block in range((size + BLOCK - 1) // BLOCK):
        ceiling, reach = base_scores.ceilings[block], length * table.lengths[block] + table.block_extras[block]
        slack = _ROUNDING * (abs(ceiling) + reach)
        if ceiling + reach + slack < least:
            continue
        if not base_scores.known[block]:
            unknown[waiting] = block
            waiting += 1
            continue
        if _bound_rows(table, block, query.vector, code_error, base_scores.values) + slack < least:
            continue
        for place in range(block * BLOCK, min((block + 1) * BLOCK, size)):
            row = table.rows[place]
            if (
                table.upper_bounds[place % BLOCK] + slack >= least
                and table.extras[place] > -math.inf
                and _passes(item_filter, row)
            ):
                score = np.float32(base_scores.values[place] + dot(vectors[row], query.vector)) + table.extras[place]
                found = _insert(best, item_filter.ties, found, row, float(score))
                least = best.scores[found - 1] if found == len(best.items) else least
    _set_extras(table, size, query, item_filter, 0.0)
    return found, waiting


@inline
def _set_extras(table: _Table, size: int, query: SearchQuery, item_filter: ItemFilter, share: float) -> None:
    """Set the boosts and exclusions with a `share` of 1, or clear them with 0."""
    for at, row in enumerate(query.boosted):
        if 0 <= row < size:
            block = table.places[row] // BLOCK
            table.extras[table.places[row]] = share * query.boosts[at]
            table.block_extras[block] = share * max(table.block_extras[block], query.boosts[at])
    for row in item_filter.left_out:
        if 0 <= row < size:
            table.extras[table.places[row]] = -math.inf if share else 0.0


@inline
def _bound_rows(table: _Table, block: int, vector: Floats, code_error: float, base_scores: Floats) -> float:
    """Fill `upper_bounds` with a bound on each score in the block, and return the greatest."""
    # Four sums, so that no multiplication waits for the one before.
    first = second = third = fourth = broadcast(code_error)
    codes = table.codes[block]
    for dimension in range(len(vector)):
        weight, at = broadcast(vector[dimension]), dimension * BLOCK
        first += weight * widen(codes, at)
        second += weight * widen(codes, at + WIDTH)
        third += weight * widen(codes, at + 2 * WIDTH)
        fourth += weight * widen(codes, at + 3 * WIDTH)
    greatest = broadcast(-math.inf)
    for quarter, sums in enumerate((first, second, third, fourth)):
        at = block * BLOCK + quarter * WIDTH
        upper_bounds = sums * load(table.scales, at) + load(base_scores, at) + load(table.extras, at)
        store(table.upper_bounds, quarter * WIDTH, upper_bounds)
        greatest = greater(greatest, upper_bounds)
    return -float(smallest(0 - greatest))


@inline
def _passes(item_filter: ItemFilter, row: int) -> bool:
    until, members, variants, variant = item_filter.until, item_filter.members, item_filter.variants, row
    for _ in range(POOLED_VARIANTS + 1):
        listed = len(until) == 0 or (variant < len(until) and until[variant] > item_filter.now)
        if listed and (len(members) == 0 or members[variant]):
            return True
        variant = variants[variant] if variant < len(variants) else row
        if variant == row:
            break
    return False


@inline
def _allows(item_filter: ItemFilter, row: int) -> bool:
    """`left_out` must be sorted."""
    left_out = item_filter.left_out
    place = np.searchsorted(left_out, row)
    return _passes(item_filter, row) and not (place < len(left_out) and left_out[place] == row)


@kernel
def _allow(item_filter: ItemFilter, rows: Indices, passes: Mask) -> None:
    for at, row in enumerate(rows):
        passes[at] = _allows(item_filter, row)


@kernel
def _best_of(item_filter: ItemFilter, rows: Indices, scores: Floats, best: Ranked) -> int:
    """`best` gets places in `rows`."""
    found = 0
    for at, row in enumerate(rows):
        if (found < len(best.items) or scores[at] > best.scores[found - 1]) and _allows(item_filter, row):
            found = _insert(best, item_filter.ties[:0], found, at, float(scores[at]))
    return found


@inline
def _insert(best: Ranked, ties: NDArray[np.int64], found: int, row: int, score: float) -> int:
    at = found
    while at > 0 and best.scores[at - 1] <= score:
        above = best.items[at - 1]
        if best.scores[at - 1] == score and (ties[above] < ties[row] if len(ties) else above < row):
            break
        if at < len(best.items):
            best.items[at], best.scores[at] = best.items[at - 1], best.scores[at - 1]
        at -= 1
    if at < len(best.items):
        best.items[at], best.scores[at] = row, score
    return min(found + 1, len(best.items))

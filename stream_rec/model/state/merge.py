"""The merge rules: how our changes to a row carry over to a newer stored row that another consumer wrote.

Each function takes `ours`, the `base` that we started from and `stored`, and returns the merged rows.
"""

import numpy as np

from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.ranking import baskets, successors
from stream_rec.model.ranking.popularity import HALF_LIVES
from stream_rec.model.ranking.type_counts import TYPE_HALF_LIVES
from stream_rec.model.rating import kalman
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.simd.vectors import BOUND
from stream_rec.model.state.rows import NONE, SHARED, TAG


class _Merge:
    def __init__(self, ours: Records, base: Records, stored: Records) -> None:
        self.ours, self.base, self.stored = ours, base, stored
        self.rows = stored.copy()

    def our(self, field: str) -> Records:
        return self.ours[field] - self.base[field]  # type: ignore[no-any-return]

    def their(self, field: str) -> Records:
        return self.stored[field] - self.base[field]  # type: ignore[no-any-return]

    def _by_row(self, values: Records, field: str) -> Records:
        return values.astype(np.float32).reshape(-1, *[1] * (self.rows[field].ndim - 1))

    def add(self, *fields: str) -> None:
        for field in fields:
            self.rows[field] += self.our(field)

    def overwrite(self, *fields: str) -> None:
        """Ours where we changed it."""
        for field in fields:
            changed = self._by_row((self.our(field) != 0).reshape(len(self.rows), -1).any(axis=1), field)
            self.rows[field] = np.where(changed, self.ours[field], self.stored[field])

    def average(self, field: str, counted_by: str) -> None:
        """The two changes, weighted by the events behind each."""
        ours, theirs = (
            np.abs(change(counted_by)).reshape(len(self.rows), -1).sum(axis=1) for change in (self.our, self.their)
        )
        share = self._by_row(ours / np.maximum(ours + theirs, 1e-9), field)
        self.rows[field] += share * (self.ours[field] - self.stored[field])

    def steps(self, field: str) -> None:
        """Both changes, less the part of ours that repeats theirs."""
        ours, theirs = self.our(field), self.their(field)
        overlap = np.einsum("ij,ij->i", ours, theirs) / (np.einsum("ij,ij->i", ours, ours) + 1e-20)
        self.rows[field] = np.clip(self.stored[field] + ours * (1 - np.clip(overlap, 0, 1))[:, None], -BOUND, BOUND)

    def evidence(self, field: str, variance: str, memory: float, bound: float = np.inf) -> None:
        """Add the evidence in θ/v and 1/v. Our ratings fade theirs, as if they had been learned afterwards."""
        kept = self._by_row(np.exp(-np.abs(self.our("ratings")) / memory), field)
        ours, base, stored = (1 / rows[variance] for rows in (self.ours, self.base, self.stored))
        kept = np.minimum(kept, ours / base)  # We forget far more on finding that an item has changed.
        precision = np.maximum(ours + kept * (stored - base), np.minimum(ours, stored))
        change = self.our(field) * np.minimum(ours / precision, 1)
        change += self.their(field) * np.minimum(kept * stored / precision, 1)
        self.rows[field], self.rows[variance] = np.clip(self.base[field] + change, -bound, bound), 1 / precision

    def decayed(self, field: str, clock: str, half_lives: Records = HALF_LIVES) -> None:
        """Bring all three to the latest time, and add our events."""
        latest = np.maximum(self.ours[clock], self.stored[clock])
        ours, base, stored = (
            rows[field] * np.exp2(np.clip((rows[clock] - latest)[:, None] / half_lives, -40, 0))
            for rows in (self.ours, self.base, self.stored)
        )
        self.rows[field], self.rows[clock] = np.maximum(stored + np.maximum(ours - base, 0), 1e-12 * (ours > 0)), latest


@kernel
def _merge_counts(items: Indices, counts: Floats, merged_items: Indices, merged_counts: Floats) -> None:
    """Each row holds three tables end to end, with signed counts. Sum them by item and keep the strongest."""
    for row in range(len(items)):
        for place in range(items.shape[1]):
            item, count = items[row, place], 0.0
            if item == NONE:
                continue
            for other in range(place, items.shape[1]):
                if items[row, other] == item:
                    count += counts[row, other]
                    items[row, other] = NONE
            weakest = 0
            for other in range(merged_items.shape[1]):
                if merged_counts[row, other] < merged_counts[row, weakest]:
                    weakest = other
            if count > max(merged_counts[row, weakest], 1e-6):
                merged_items[row, weakest], merged_counts[row, weakest] = item, count


def _count_table(merge: _Merge, fields: tuple[str, str], counted_by: str, memory: float) -> None:
    """`fields` name the table's items and its counts."""
    we_moved = merge.our(counted_by) != 0
    both = we_moved & (merge.their(counted_by) != 0)
    for field in fields:
        merge.rows[field][we_moved] = merge.ours[field][we_moved]
    kept = np.exp(-np.abs(merge.our(counted_by)[both]) / memory)[:, None]
    tables = (merge.ours, merge.stored, merge.base)
    items = np.hstack([rows[fields[0]][both] for rows in tables])
    counts = np.hstack([rows[fields[1]][both] * by for rows, by in zip(tables, (1, kept, -kept), strict=True)])
    shape = (len(items), items.shape[1] // len(tables))
    merged = np.full(shape, NONE, np.int32), np.zeros(shape, np.float32)
    _merge_counts(items, counts.astype(np.float32), *merged)
    merge.rows[fields[0]][both], merge.rows[fields[1]][both] = merged


def merge_items(ours: Records, base: Records, stored: Records) -> Records:
    merge = _Merge(ours, base, stored)
    merge.add("events", "ratings", "departures", "target_squares", "context_squares")
    merge.overwrite("kind", "tags", "may_trend")
    merge.average("surprise", "ratings")
    merge.evidence("bias", "bias_variance", kalman.BIAS_MEMORY)
    merge.evidence("plain_bias", "plain_variance", kalman.BIAS_MEMORY)
    merge.evidence("factors", "variances", kalman.FACTOR_MEMORY, BOUND)
    for field in ("implicit", "target", "context"):
        merge.steps(field)
    merge.decayed("popularity", "time")
    merge.decayed("openings", "time")
    merge.decayed("by_type", "time", TYPE_HALF_LIVES)
    merge.add("visits", "returns", "return_gaps", "purchases", "repurchases", "pairings")
    _count_table(merge, ("successors", "successor_counts"), "departures", successors.MEMORY)
    _count_table(merge, ("companions", "companion_counts"), "pairings", baskets.MEMORY)

    tags = merge.rows["kind"] == TAG
    if tags.any():
        means = _Merge(ours[tags], base[tags], stored[tags])
        for field, count in (
            ("bias", "ratings"),
            ("factors", "ratings"),
            ("target", "departures"),
            ("context", "departures"),
        ):
            means.average(field, count)
            merge.rows[field][tags] = means.rows[field]
    return merge.rows


def merge_shared(ours: Records, base: Records, stored: Records) -> Records:
    merge = _Merge(ours, base, stored)
    merge.add("events", "ratings", "rated_items", "rating_sum", "rating_squares")
    merge.overwrite("sample", "last_time")
    for field in ("long_pause", "usual_totals", "mix", "blend"):
        merge.average(field, "events")
    merge.steps("hidden_weights")
    merge.steps("output_weights")
    # Added up, the steps that several consumers took from the same weights would overshoot.
    for field in SHARED.names or ():
        if field.startswith("rerank_"):
            merge.average(field, "rerank_steps")
    merge.decayed("totals", "clock")
    merge.decayed("opening_totals", "clock")
    merge.rows["item_rows"] = np.maximum(ours["item_rows"], stored["item_rows"])
    if rated := [rows for rows in (ours, stored) if rows["ratings"][0]]:
        merge.rows["lowest"] = min(rows["lowest"][0] for rows in rated)
        merge.rows["highest"] = max(rows["highest"][0] for rows in rated)
    return merge.rows

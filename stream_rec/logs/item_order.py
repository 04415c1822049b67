"""Telling a log whose rows are in the order of events from one that was sorted by item."""

import polars as pl

_FEWEST_STEPS = 100
_SORTED_SHARE = 0.95


def is_sorted_by_item(rows: pl.DataFrame) -> bool:
    """Whether nearly every step from one of a user's items to their next goes the same way, as text or as numbers."""
    for item in (pl.col("item"), pl.col("item").str.extract(r"(-?\d+)\D*$").cast(pl.Float64, strict=False)):
        previous = item.shift().over("user")
        rises = rows.select((item > previous).filter(item != previous)).to_series().drop_nulls()
        if len(rises) >= max(_FEWEST_STEPS, (len(rows) - rows["user"].n_unique()) / 10):
            share = rises.sum() / len(rises)
            if max(share, 1 - share) >= _SORTED_SHARE:
                return True
    return False

"""Sets of events as data frames: joining a log with what is stored, so that each event is there once.

A row of the log is a known event if the two have the same user, item, rating and time. Failing that, it is one from
before the log's end with the same user, item, rating and weight, since a producer's time and an export's often differ.

A frame has the fields of `STORED_EVENT` and `user`.
"""

import numpy as np
import polars as pl

from stream_rec.model.batch import Indices, Records
from stream_rec.model.state.rows import STORED_EVENT

_PAIR = ("user", "item")
_SAME_TIME = (*_PAIR, "rating", "time")
_SAME_KIND = (*_PAIR, "rating", "weight")
_ROUNDING_SECONDS = 1.0
"""An export may have cut its times to whole seconds."""


def to_frame(users: Indices, events: Records) -> pl.DataFrame:
    columns = {name: np.ascontiguousarray(events[name]) for name in STORED_EVENT.names or ()}
    return pl.DataFrame({"user": users.astype(np.int32), **columns}).cast({"count": pl.Int64})


def from_frame(frame: pl.DataFrame) -> tuple[Indices, Records]:
    events = np.empty(len(frame), STORED_EVENT)
    for name in STORED_EVENT.names or ():
        events[name] = frame[name].to_numpy()
    return frame["user"].to_numpy().copy(), events


def without(events: pl.DataFrame, others: pl.DataFrame, by: tuple[str, ...] = (*_PAIR, "time")) -> pl.DataFrame:
    """Each of `others` cancels one of the events that agree with it in these columns, the first ones first."""
    if others.is_empty():
        return events
    counts = others.group_by(by).agg(cancelled=pl.col("count").sum())
    left = (pl.col("count").cum_sum().over(by) - pl.col("cancelled").fill_null(0)).clip(0, pl.col("count"))
    joined = events.join(counts, on=by, how="left", maintain_order="left")
    return joined.with_columns(count=left).filter(pl.col("count") > 0).drop("cancelled")


def not_among(log: pl.DataFrame, known: pl.DataFrame, log_end: float) -> pl.DataFrame:
    """The log's rows that are none of the `known` events, each of which counts once."""
    log_only, known = without(log, known, _SAME_TIME), without(known, log, _SAME_TIME)
    return without(log_only, known.filter(pl.col("time") <= log_end + _ROUNDING_SECONDS), _SAME_KIND)


def union(log: pl.DataFrame, stored: pl.DataFrame, log_end: float) -> pl.DataFrame:
    """Every stored event, and every row of the log that is not one of them, in time order."""
    if not (log.is_empty() or stored.is_empty()):
        stored = stored.sort("time", maintain_order=True).with_row_index("record")
        # Of a record that sums up several events, only the last has a time, and none has a weight of its own.
        last, earlier = stored.with_columns(count=pl.lit(1, pl.Int64)), stored.with_columns(pl.col("count") - 1)
        log_only, last = without(log, last, _SAME_TIME), without(last, log, _SAME_TIME)
        is_summed = pl.col("record").is_in(stored.filter(pl.col("count") > 1)["record"].implode())
        is_old = pl.col("time") <= log_end + _ROUNDING_SECONDS
        unmatched = without(log_only, last.filter(is_old & ~is_summed), _SAME_KIND)
        summed = pl.concat([earlier.filter(pl.col("count") > 0), last.filter(is_summed & is_old)])
        kept = pl.concat([last.filter(~(is_summed & is_old)), without(summed, unmatched, _PAIR)])
        counts = kept.group_by("record").agg(pl.col("count").sum())
        stored = stored.drop("count").join(counts, on="record", maintain_order="left").select(log.columns)
        log = without(log, without(log_only, unmatched, _SAME_TIME), _SAME_TIME)
    return pl.concat([log, stored]).sort("time", maintain_order=True)

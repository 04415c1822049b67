"""Sending a log to the topic in time order, so that each row is learned once however often it is sent."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import polars as pl

from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.reader import Log
from stream_rec.logs.replay.compatibility import as_model_needs, check_scale, substitute_types
from stream_rec.logs.replay.segments import Segmentation, split_log
from stream_rec.settings import Settings
from stream_rec.store.commit.log_segments import LogSegment, known_segments, remember_segment
from stream_rec.store.commit.replays import learned_up_to, partition_count
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.writing.bulk import Sender, Stopped, open_sender, partitions_for

FRAME_ROWS = 50_000
"""Messages are built this many at a time, so that consumers can start at once."""
_SHORTEST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    """With neither limit, a replay runs flat out."""

    rate: float | None = None
    """Events a second."""
    speed: float | None = None
    """A multiple of the log's own time."""

    def __post_init__(self) -> None:
        for flag, limit in (("--rate", self.rate), ("--speed", self.speed)):
            if limit is not None and not limit > 0:
                raise StreamRecError(f"{flag} must be above 0")


@dataclass
class Replayed:
    sent: int = 0
    already_learned: int = 0


def live_rules(settings: Settings, store: Store) -> EventRules:
    """The stored model's rules. Before there is one, the default types on the scale of these settings."""
    manifest = store.manifest()
    return manifest.settings if manifest else EventRules(rating_scale=settings.rating_scale)


def replay_log(
    log: Log,
    settings: Settings,
    pace: Pace | None = None,
    *,
    wait: bool = False,
    allow_overlap: bool = False,
    stop: threading.Event | None = None,
    on_progress: Callable[[int], None] = lambda _events: None,
) -> Replayed:
    """Block until the broker has the log or, with `wait` or in local mode, until it is in Redis.

    A log that was read with other weights than the model's is sent with its own on each event.
    Setting `stop` from another thread makes it return early. `on_progress` gets each count of events handled.
    """
    pace, result = pace or Pace(), Replayed()
    if pace.speed and not log.time_range:
        raise StreamRecError("--speed needs a log with times. Use --rate")

    def count_sent(events: int) -> None:
        result.sent += events
        on_progress(events)

    try:
        with closing(Store(settings, BULK_SECONDS)) as store, open_sender(settings, store, stop) as sender:
            live = live_rules(settings, store)
            check_scale(log, live)
            split = _split(log, store, allow_overlap)
            for name, substitute in substitute_types(log, live).items():
                logger.info("The model has no type %s, so it is sent as %s, with its own weight", name, substitute)
            progress = [_SegmentProgress(segment, store, sender.partition_count) for segment in split.segments]
            pacer = _Pacer(pace, sender)
            for rows in _frames(log):
                unlearned = _unlearned(rows, split, progress)
                result.already_learned += len(rows) - len(unlearned)
                on_progress(len(rows) - len(unlearned))
                messages = _messages(as_model_needs(unlearned, log, live), log)
                for due in pacer.release(messages):
                    sender.send(due, count_sent)
            sender.finish(wait)
    except Stopped:
        pass
    return result


def _split(log: Log, store: Store, allow_overlap: bool) -> Segmentation:
    split = split_log(log.row_hashes, known_segments(store), timed=bool(log.time_range))
    if split.overlaps and not allow_overlap:
        raise StreamRecError(
            f"This log repeats rows of an earlier replay of {split.overlaps.rows:,} events, but is not that log with "
            "rows added or bad rows mended, so those rows would be learned twice. Nothing was sent. "
            "Replay only the new rows, or give --allow-overlap to send it all the same."
        )
    if split.new:
        remember_segment(store, split.new)
    return split


def _frames(log: Log) -> Iterator[pl.DataFrame]:
    for rows in log.in_time_order():
        yield from rows.iter_slices(FRAME_ROWS)


class _SegmentProgress:
    """Gives one segment's rows their indices and partitions, which are the same in every run."""

    def __init__(self, segment: LogSegment, store: Store, partitions_now: int) -> None:
        self._digest = segment.digest
        self._next_place = 0
        partitions = partition_count(store, segment.digest, partitions_now)
        if partitions > partitions_now:
            raise StreamRecError(
                f"This log was first sent to {partitions} partitions, and the topic now has {partitions_now}. "
                f"Give the topic {partitions}, so that no row is learned twice."
            )
        self._marks = pl.Series([learned_up_to(store, segment.digest, partition) for partition in range(partitions)])

    def unlearned(self, rows: pl.DataFrame) -> pl.DataFrame:
        partitions = partitions_for(rows["user"], len(self._marks))
        places = pl.int_range(self._next_place, self._next_place + len(rows), eager=True)
        self._next_place += len(rows)
        placed = rows.with_columns(partitions, place=places, digest=pl.lit(self._digest))
        return placed.filter(places > self._marks.gather(partitions))


def _unlearned(rows: pl.DataFrame, split: Segmentation, progress: list[_SegmentProgress]) -> pl.DataFrame:
    labels = split.labels[rows["row"].to_numpy()]
    by_segment = [progress[label].unlearned(rows.filter(labels == label)) for label in np.unique(labels)]
    return by_segment[0] if len(by_segment) == 1 else pl.concat(by_segment).sort("time", maintain_order=True)


def _messages(rows: pl.DataFrame, log: Log) -> pl.DataFrame:
    fields = [pl.col("user").alias("user_id"), pl.col("item").alias("item_id")]
    fields += [pl.col(name) for name in ("type", "rating", "weight", "dwell_seconds") if rows[name].count()]
    fields.append(pl.lit(log.times(rows)).alias("timestamp"))
    if rows["visitor"].count():
        fields += [pl.col("visitor").alias("anonymous_id"), pl.lit(True).alias("guarded")]
    if not log.time_range:
        fields.append(pl.lit(True).alias("undated"))
    # A struct cannot hold a list of a text and a number, so that field is joined on.
    event = pl.struct(fields).struct.json_encode().str.strip_suffix("}")
    value = pl.concat_str(event, pl.lit(',"replay":["'), "digest", pl.lit('",'), "place", pl.lit("]}"))
    return rows.select("partition", "time", key="user", value=value)


class _Pacer:
    """Holds messages until they are due. The clock starts at the first, so a resumed replay does not sit idle."""

    def __init__(self, pace: Pace, sender: Sender) -> None:
        self._pace, self._sender = pace, sender
        self._released = 0
        self._started = self._first_time = 0.0

    def release(self, messages: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if messages.is_empty():
            return
        if not self._released:
            self._started, self._first_time = time.monotonic(), messages["time"][0]
        by_rate = (self._released + np.arange(len(messages))) / (self._pace.rate or np.inf)
        by_speed = (messages["time"].to_numpy() - self._first_time) / (self._pace.speed or np.inf)
        due = self._started + np.maximum(by_rate, by_speed)
        self._released += len(messages)
        start = 0
        while start < len(messages):
            if (early := due[start] - time.monotonic()) > 0:
                self._sender.pause(min(max(early, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
                continue
            end = int(np.searchsorted(due, time.monotonic(), side="right"))
            yield messages[start:end]
            start = end

"""The public logs that accuracy is measured on, in the folder that `STREAM_REC_LOGS` names."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from stream_rec.contracts.event_rules import EventRules
from stream_rec.evaluation.protocol import Protocol, select
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log
from stream_rec.model.batch import EventBatch

FILES = {
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m/ratings.dat",
    "movietweetings": "movietweetings/ratings.dat",
    "deskdrop": "deskdrop/users_interactions.csv.gz",
}
_DESKDROP_TYPES = {"comment created": 0.8, "follow": 0.8}


def folder() -> Path:
    return Path(os.environ.get("STREAM_REC_LOGS") or sys.exit("Set STREAM_REC_LOGS to the folder of real logs"))


def path_of(name: str) -> Path:
    return folder() / FILES[name]


def protocol_of(name: str) -> Protocol:
    log = read_log([path_of(name)], LogOptions(), EventRules(weights=_DESKDROP_TYPES))
    return Protocol(log.arrays()[0], log.rating_scale)


def published_folds() -> Iterator[tuple[EventBatch, EventBatch]]:
    """Training and test events of MovieLens 100K, whose five folds are consecutive blocks of its lines."""
    log = read_log([path_of("ml-100k")])
    events, fold_of_event = log.arrays()[0], pl.concat(log.in_time_order())["row"].to_numpy() // 20_000
    for fold in range(5):
        yield select(events, fold_of_event != fold), select(events, fold_of_event == fold)

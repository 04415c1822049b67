"""What goes into the learner, and what comes out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]
Records = NDArray[Any]
"""A structured array."""

NO_INDICES: Indices = np.empty(0, np.int32)
MISS = int(np.iinfo(np.int32).max)
"""The rank of an item that the model did not know yet."""


class EventBatch(NamedTuple):
    """Columns of equal length, in the order to learn."""

    users: Indices
    items: Indices
    ratings: Floats
    """NaN for an event without one."""
    weights: Floats
    times: NDArray[np.float64]
    """Epoch seconds."""
    hide_seconds: Floats
    """How long the event keeps its item out of the user's lists; inf is for good."""
    types: NDArray[np.uint32]
    """See contracts/type_bits.py."""


class EventDetails(NamedTuple):
    """Two more columns, for events that were stored before or that came from the topic. See `STORED_EVENT`."""

    counts: NDArray[np.uint32]
    leads: NDArray[np.uint16]


_STORED_NAMES = ("item", "rating", "weight", "time", "hide_seconds", "types")


def to_stored(batch: EventBatch, events: Records) -> None:
    """Copy all columns but the users to these records of `STORED_EVENT`."""
    for name, column in zip(_STORED_NAMES, batch[1:], strict=True):
        events[name] = column
    events["count"] = 1


def from_stored(users: Indices, events: Records) -> tuple[EventBatch, EventDetails]:
    """Convert records of `STORED_EVENT`, with the user of each, to what the learner takes."""
    batch = EventBatch(users, *(events[name] for name in _STORED_NAMES))
    return batch, EventDetails(events["count"].copy(), events["lead"].copy())


class Outcome(NamedTuple):
    """The model's predictions for each event, made before it learned that event."""

    predicted: Floats
    """Clipped to the scale; NaN for an event without a rating."""
    baseline: Floats
    """The same from biases alone."""
    ranks: Indices
    """1 is the top. 0: not asked for, or the item could not have been listed. `MISS`: the item was unknown."""
    trending_ranks: Indices


def canonical(batch: EventBatch) -> EventBatch:
    """The batch in the exact array types that the kernels are compiled for."""
    kinds = (np.int32, np.int32, np.float32, np.float32, np.float64, np.float32, np.uint32)
    columns: list[Any] = [np.require(column, kind, ("C", "A", "W")) for column, kind in zip(batch, kinds, strict=True)]
    if len({column.shape for column in columns}) > 1:
        raise ValueError("the columns of a batch must have equal lengths")
    return EventBatch(*columns)

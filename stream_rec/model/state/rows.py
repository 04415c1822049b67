"""The stored rows, and the views of them that kernels take.

A row is a head, whose type is fixed, and then vectors whose lengths are settings. Kernels see the head and each
vector as separate arrays, so one compiled kernel serves any number of factors.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import Floats, Records
from stream_rec.model.simd.lanes import WIDTH

Record = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""

RECENT = 12
"""How many of a user's last items are kept in the row."""
SUCCESSORS = 4 * WIDTH
COMPANIONS = 2 * WIDTH
"""How many of the items that were bought with an item it keeps."""
BASKET = 10
"""How many of the purchases in a user's visit are kept in the row."""
SHOWN = 32
"""How many items that a user has passed over are kept in the row."""
ROW_TAGS = 4
"""How many of its tags a user or item starts from."""
SAMPLE = 64
CORRECTOR_INPUTS = 20
"""How many inputs the corrector has. See `corrector.Input`."""
PAUSES = 4
"""Kinds of pause since a user's last event. Each has its own blend."""
RANKING_FEATURES = 4
"""Each has a weight in the blend, so a new one changes the stored format. See ranking/features.py."""
NETWORKS = 4
"""The reranker's. See reranking/network.py."""
CANDIDATE_INPUTS, CONTEXT_INPUTS, HIDDEN_UNITS = 3 * WIDTH, WIDTH, WIDTH
NONE = -1
"""An empty place in a list of items."""

UNSEEN, CATALOGUED, TAG, FORGOTTEN = range(4)
"""An item row's `kind`. An UNSEEN item is one of which the catalogue has said nothing."""


def _floats(*names: str) -> list[tuple[str, str]]:
    return [(name, "<f4") for name in names]


_BIASES = _floats("bias", "bias_variance", "plain_bias", "plain_variance")
USER_HEAD = np.dtype(
    [
        ("events", "<i8"),
        ("last_time", "<f8"),
        ("visit_start", "<f8"),
        ("ratings", "<u4"),
        ("stale_events", "<u4"),
        ("visit_events", "<u4"),
        *_BIASES,
        *_floats("factor_variance", "contrast", "contrast_variance", "implicit_norm", "taste_squares"),
        # What the corrector knows of the user's habits.
        *_floats("visit_ratings", "excess_noise", "top_share"),
        *_floats("recent_error", "recent_rating", "recent_quality", "recent_popularity"),
        ("tags", "<i4", ROW_TAGS),
        ("recent", "<i4", RECENT),
        ("recent_weights", "<f4", RECENT),
        ("basket", "<i4", BASKET),
        ("shown", "<i4", SHOWN),
        ("shown_counts", "u1", SHOWN),
        ("partition_id", "<i4"),  # For consumers: the partition that all the user's events came from, if only one.
        ("signed_in_at", "<f8"),  # For consumers: when the last sign-in as this user arrived, or 0.
    ],
    align=True,
)
ITEM_HEAD = np.dtype(
    [
        ("popularity", "<f4", WIDTH),
        ("openings", "<f4", WIDTH),
        ("by_type", "<f4", WIDTH),  # See ranking/type_counts.py.
        ("events", "<i8"),
        ("ratings", "<i8"),
        ("time", "<f8"),
        ("kind", "<i4"),
        *_BIASES,
        *_floats("surprise", "target_squares", "context_squares"),
        ("departures", "<f8"),
        ("successors", "<i4", SUCCESSORS),
        ("successor_counts", "<f4", SUCCESSORS),
        ("tags", "<i4", ROW_TAGS),
        # How often users come back to the item. `return_gaps` sums log₂ of the seconds that they took.
        *[(name, "<f8") for name in ("visits", "returns", "return_gaps")],
        *_floats("purchases", "repurchases"),
        ("may_trend", "<i8"),  # See ranking/popularity.py.
        ("pairings", "<f8"),
        ("companions", "<i4", COMPANIONS),
        ("companion_counts", "<f4", COMPANIONS),
    ],
    align=True,
)
SHARED = np.dtype(
    [
        ("events", "<i8"),
        ("ratings", "<i8"),
        ("rated_items", "<i8"),
        ("item_rows", "<i8"),  # Up to the last that was met or described. A table may have more reserved.
        *[(name, "<f8") for name in ("rating_sum", "rating_squares", "lowest", "highest", "clock", "last_time")],
        ("long_pause", "<f8"),
        ("rerank_steps", "<f8", NETWORKS),
        ("totals", "<f8", WIDTH),
        ("opening_totals", "<f8", WIDTH),
        ("mix", "<f4", WIDTH),
        ("usual_totals", "<f4", WIDTH),
        ("blend", "<f4", (PAUSES, RANKING_FEATURES)),
        ("hidden_weights", "<f4", CORRECTOR_INPUTS * WIDTH),
        ("output_weights", "<f4", WIDTH),
        ("sample", "<i4", SAMPLE),
        ("rerank_hidden", "<f4", (NETWORKS, (CANDIDATE_INPUTS + CONTEXT_INPUTS) * HIDDEN_UNITS)),
        ("rerank_direct", "<f4", (NETWORKS, CANDIDATE_INPUTS)),
        ("rerank_output", "<f4", (NETWORKS, HIDDEN_UNITS)),
        ("rerank_offset", "<f4", NETWORKS),
        ("rerank_hidden_squares", "<f4", (NETWORKS, CANDIDATE_INPUTS + CONTEXT_INPUTS)),
        ("rerank_direct_squares", "<f4", (NETWORKS, CANDIDATE_INPUTS)),
        ("rerank_output_squares", "<f4", (NETWORKS, HIDDEN_UNITS)),
    ],
    align=True,
)
_EVENTS = [
    ("item", "<i4"),
    ("count", "<u4"),
    ("time", "<f8"),
    *_floats("rating", "weight", "hide_seconds"),
    ("types", "<u4"),
]
ENTRY = np.dtype([*_EVENTS, ("item_events", "<u2"), ("visits", "<u2"), ("habit", "<f4")])
"""`time` is that of the rating, or with none that of the latest event, and `hide_seconds` runs on from it.
`item_events` holds the low bits of the item's count at the user's last event. `habit` is a fading count of `visits`."""
STORED_EVENT = np.dtype([*_EVENTS, ("lead", "<u2")])
"""One event, or `count` old events on one item that can no longer be told apart. `lead` is how far `time` was ahead of
the event's arrival, in units of `LEAD_SECONDS`."""
LEAD_SECONDS = 0.01


class UserArrays(NamedTuple):
    head: Records
    factors: Floats
    """p"""
    implicit_sum: Floats
    """s"""
    taste: Floats
    """p′, for ranking."""


class ItemArrays(NamedTuple):
    head: Records
    factors: Floats
    """q"""
    variances: Floats
    implicit: Floats
    """y"""
    target: Floats
    """q′: the item as a candidate."""
    context: Floats
    """y′: the item as something that the user has just met."""


def padded(length: int) -> int:
    return max(1, -(-length // WIDTH)) * WIDTH


def row_types(settings: ModelSettings) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types of a user's row and of an item's."""

    def length(vector: str) -> int:
        return padded(settings.ranking_factors if vector in ("taste", "target", "context") else settings.factors)

    def row_type(head: np.dtype[Any], vectors: tuple[str, ...]) -> np.dtype[Any]:
        fields = [(name, head[name]) for name in head.names or ()]
        return np.dtype(fields + [(name, "<f4", length(name)) for name in vectors])

    return row_type(USER_HEAD, UserArrays._fields[1:]), row_type(ITEM_HEAD, ItemArrays._fields[1:])


def _views(rows: Records, head: np.dtype[Any], vectors: tuple[str, ...]) -> list[Any]:
    # A view of one row would count as contiguous, which to Numba is another type to compile for.
    assert len(rows) > 1
    return [np.ndarray(len(rows), head, rows, strides=rows.strides), *(rows[name] for name in vectors)]


def user_views(rows: Records) -> UserArrays:
    return UserArrays(*_views(rows, USER_HEAD, UserArrays._fields[1:]))


def item_views(rows: Records) -> ItemArrays:
    return ItemArrays(*_views(rows, ITEM_HEAD, ItemArrays._fields[1:]))


def allocate(count: int, kind: np.dtype[Any]) -> Records:
    """Zeroed rows that start on a cache line. Memory is taken only as they are written."""
    memory = np.zeros(count * kind.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + count * kind.itemsize].view(kind)


def grown(table: Records, used: int, wanted: int) -> Records:
    """A table with room for at least `wanted` rows, which begins with the first `used` of this one."""
    longer = allocate(max(wanted, len(table) * 3 // 2), table.dtype)
    as_bytes(longer)[:used] = as_bytes(table)[:used]
    return longer


def copied(rows: Records) -> Records:
    """By way of bytes, since NumPy copies a record field by field."""
    return np.frombuffer(bytearray(rows.tobytes()), rows.dtype)


def as_bytes(rows: Records) -> Records:
    """The rows as a matrix of bytes, which NumPy copies and compares far faster than records."""
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)

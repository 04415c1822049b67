"""Everything that decides one list. Items are named by their row numbers."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_rec.model.batch import Floats, Indices, Mask, Records
from stream_rec.model.state.users import User
from stream_rec.query.snapshot import Snapshot

NO_ITEMS: Indices = np.zeros(0, np.int32)

FindNeighbours = Callable[[Floats, int], list[tuple[float, Records]]]
"""Given a user's vector and a number, the cosines and histories of that many nearest users."""


@dataclass(slots=True)
class ListQuery:
    snapshot: Snapshot
    user: User
    n: int
    now: float = field(default_factory=time.time)
    anchors: Sequence[int] = ()
    """The item of a product page, or those of a cart."""
    find_neighbours: FindNeighbours | None = None

    candidates: Indices | None = None
    """If given, only these items may be listed. They are sorted and distinct."""
    unknown_candidates: Mapping[str, int] | None = None
    """The ids of given candidates that have no row, with their fingerprints."""

    members: Mask | None = None
    """By item: whether it meets the request's filter and categories."""
    excluded: Indices | None = None
    include_seen: bool | None = None
    """None leaves it to the model which of the user's items come back."""
    cursor: Sequence[int] = ()
    shown: Sequence[int] = ()
    """The items of earlier pages: their fingerprints, and their rows or NONE."""
    elsewhere: list[int] = field(default_factory=list)
    """The items of the lists above this one, where a request asks for several."""

    event_type: str | None = None
    boosts: Sequence[tuple[Mask, float]] = ()
    """Items, and the factor for their odds."""
    pins: Mapping[int, int] | None = None
    """Items by their position from 1."""
    max_per: Mapping[str, int] | None = None
    diversity: float = 0.0
    novelty: float = 0.0
    exploration: float = 0.0
    seed: str = ""
    """The same seed explores the same items."""
    explain: bool = False
    fields: Sequence[str] = ()

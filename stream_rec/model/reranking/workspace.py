"""The reranker's working space, since kernels do not allocate. It serves one list at a time."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import Records
from stream_rec.model.content.terms import MOST_TERMS
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH
from stream_rec.model.state.rows import CANDIDATE_INPUTS, CONTEXT_INPUTS, HIDDEN_UNITS, NETWORKS, NONE, RECENT, Record

MOST_CANDIDATES = 512
"""Besides those that a caller gives."""
LASTING_ITEMS = 64
"""How many of a user's items make up their lasting taste."""
LASTING_LINES = 192
"""How many more may add their terms to it, one for each that came in a basket. Baskets span many kinds of item."""
MOST_LINES = 64
"""How many lines of one basket a training step takes."""
MOST_NOTED = 16_384
_MOST_FACTORS = 512

_NOTE = np.dtype(
    [
        ("stamp", "i8"),
        ("entry", "i4"),
        ("met_before", "i4"),
        ("taken", "i1"),
        ("impressions", "u1"),
        ("recency", "i1"),
        ("voters", "i1"),
        ("is_chosen", "?"),
        *((name, "f4") for name in ("votes", "followed", "companion_votes", "paired", "overlap", "chance")),
    ],
    align=True,
)
_STATE = np.dtype(
    [
        *(
            (name, "i8")
            for name in ("stamp", "candidate_count", "noted_count", "term_count", "best_count", "met_count")
        ),
        *((name, "f8") for name in ("now", "habits", "term_mass", "lasting_length")),
        *((name, "f4", _MOST_FACTORS) for name in ("interest", "lasting", "rating_profile")),
        ("context", "f4", CONTEXT_INPUTS),
        ("has_baskets", "i8"),
        ("choices", "i4", MOST_LINES),
        ("lanes", "f4", WIDTH),
        ("totals", "f4", WIDTH),
        ("opening_totals", "f4", WIDTH),
        ("context_sums", "f4", (NETWORKS, HIDDEN_UNITS)),
        ("noted", "i4", MOST_NOTED),
        ("terms", "i4", (RECENT + LASTING_ITEMS + LASTING_LINES) * MOST_TERMS),
        ("best", "i4", MOST_CANDIDATES),
        ("best_merits", "f4", MOST_CANDIDATES),
        ("candidates", "i4", MOST_CANDIDATES),
        ("networks", "i4", MOST_CANDIDATES),
        ("errors", "f4", MOST_CANDIDATES),
        ("inputs", "f4", (MOST_CANDIDATES, CANDIDATE_INPUTS)),
        ("units", "f4", (MOST_CANDIDATES, HIDDEN_UNITS)),
        ("hidden_gradient", "f4", (CANDIDATE_INPUTS + CONTEXT_INPUTS) * HIDDEN_UNITS),
        ("direct_gradient", "f4", CANDIDATE_INPUTS),
        ("output_gradient", "f4", HIDDEN_UNITS),
        ("unit_errors", "f4", HIDDEN_UNITS),
    ]
)


class Workspace(NamedTuple):
    state: Records
    """One record."""
    notes: Records
    """By item. A note holds while its stamp is the state's, so a new list need not clear them."""


def new_workspace(items: int, old: Workspace | None = None) -> Workspace:
    return Workspace(old.state if old else np.zeros(1, _STATE), np.zeros(items, _NOTE))


@inline
def note_of(workspace: Workspace, item: int) -> Record:
    note, stamp = workspace.notes[item], workspace.state[0].stamp
    if note.stamp != stamp:
        note.stamp, note.entry, note.taken, note.impressions, note.recency, note.voters = stamp, NONE, 0, 0, NONE, 0
        note.votes = note.followed = note.companion_votes = note.paired = note.overlap = note.chance = 0.0
        note.is_chosen = False
    return note

"""Scoring a list's candidates, for Python. It uses the model's workspace, so it is for one thread at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.model import Model
from stream_rec.model.ranking.recents import drop_unknown
from stream_rec.model.reranking.candidates import take_proposals
from stream_rec.model.reranking.features import score_items
from stream_rec.model.reranking.profile import Scene, note_profile
from stream_rec.model.reranking.workspace import MOST_CANDIDATES, note_of
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.state.rows import NONE, RECENT
from stream_rec.model.state.users import User


class Subject(NamedTuple):
    """Whom a list is for, and when."""

    user: User
    network: int
    now: float


def page_subject(model: Model, items: Sequence[int], network: int) -> Subject:
    """Someone of whom we know only that they look at these items, latest first."""
    user, count = scoring.new_user(model), min(len(items), RECENT)
    user.row["recent"][0, :count], user.row["recent_weights"][0, :count] = items[:count], 1
    return Subject(user, network, now=0.0)


@kernel
def _score(scene: Scene, items: Indices, given: int, proposes: bool, with_met: bool, scores: Floats) -> int:
    state = scene.workspace.state[0]
    for item in items[:given]:
        if not 0 <= item < scene.item_count:
            return NONE
    drop_unknown(scene.users.head[scene.user], scene.item_count)
    note_profile(scene)
    if proposes:
        for item in items[:given]:
            note_of(scene.workspace, item).taken = 1
        take_proposals(scene, with_met)
        for place in range(state.candidate_count):
            items[given + place] = state.candidates[place]
    score_items(scene, items[: given + state.candidate_count], scores, False)
    return int(given + state.candidate_count)


def score(
    model: Model, subject: Subject, items: Indices, proposes: bool = False, with_met: bool = True
) -> tuple[Indices, Floats]:
    """These items with their scores. With `proposes`, the other sources' candidates follow them."""
    candidates = np.empty(len(items) + MOST_CANDIDATES, np.int32)
    candidates[: len(items)], scores = items, np.empty(len(candidates), np.float32)
    user, network, now = subject
    scene = Scene(
        model.item_table.views, len(model.items), model.content.arrays(), model.workspace(), model.shared, model.params,
        scoring.views_of(model, user.row), 0, user.history, network, now,
    )  # fmt: skip
    count = _score(scene, candidates, len(items), proposes, with_met, scores)
    if count == NONE:
        raise IndexError("no such item")
    return candidates[:count], scores[:count]

"""The groups of arrays and numbers that kernels pass around."""

from typing import NamedTuple

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.content.index import ContentArrays
from stream_rec.model.ranking.successors import VOTE_TABLE_SIZE, VoteTable, new_vote_table
from stream_rec.model.reranking.workspace import Workspace
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH
from stream_rec.model.state.history import Arena
from stream_rec.model.state.journal import Journal
from stream_rec.model.state.rows import CORRECTOR_INPUTS, RANKING_FEATURES, ItemArrays, Record, UserArrays, padded

CANDIDATES = 24
"""The most items in one step of the ranking: the event's own, and those drawn against it."""
SITTING_SECONDS = 3600.0
"""Ratings that are less far apart share a mood."""


def new_params(settings: ModelSettings, rating_scale: tuple[float, float]) -> Records:
    """The settings as one record of numbers."""
    kalman = settings.step == "kalman"
    numbers = {name: getattr(settings, name) for name in ModelSettings.model_fields if name != "step"}
    numbers |= {"corrector": settings.corrector and kalman, "kalman": kalman}
    numbers["low"], numbers["high"] = rating_scale
    return np.array([tuple(numbers.values())], [(name, "f8") for name in numbers])


class EventContext(NamedTuple):
    """One event, as the steps of the learner see it."""

    user: int
    item: int
    time: float
    now: float
    """The model's clock, or the event's time if that is earlier."""
    updates_items: bool
    """False while a history is folded in: then only the user's row may change."""
    shared: Record
    params: Record


@inline
def in_sitting(user: Record, now: float) -> bool:
    return bool(now - user.last_time < SITTING_SECONDS)


class Scratch(NamedTuple):
    """Working space, since kernels do not allocate."""

    profile: Floats
    """p + s/√n"""
    inherited: Floats
    inputs: Floats
    hidden: Floats
    query: Floats
    gradient: Floats
    vote_table: VoteTable
    shares: Floats
    draw_rates: Floats
    candidates: Indices
    errors: Floats
    sizes: Floats
    features: Floats
    """A row for each feature of the score, and a column for each candidate."""


class ModelArrays(NamedTuple):
    """All that the learner reads and changes."""

    users: UserArrays
    items: ItemArrays
    arena: Arena
    journal: Journal
    shared: Records
    params: Records
    pool: Records
    """The recent stream, from which negatives are drawn."""
    scratch: Scratch
    content: ContentArrays
    workspace: Workspace
    stand_in: UserArrays
    """A user with no past, who stands for the visitors of an item's page."""
    item_count: int
    """How many item rows are in use."""


def new_scratch(settings: ModelSettings) -> Scratch:
    def vector(length: int) -> Floats:
        return np.ones(padded(length), np.float32)

    return Scratch(
        profile=vector(settings.factors),
        inherited=vector(settings.factors),
        inputs=vector(CORRECTOR_INPUTS),
        hidden=vector(WIDTH),
        query=vector(settings.ranking_factors),
        gradient=vector(settings.ranking_factors),
        vote_table=new_vote_table(),
        shares=vector(VOTE_TABLE_SIZE),
        draw_rates=vector(CANDIDATES),
        candidates=np.zeros(CANDIDATES, np.int32),
        errors=vector(CANDIDATES),
        sizes=vector(CANDIDATES),
        features=np.zeros((RANKING_FEATURES, padded(CANDIDATES)), np.float32),
    )

"""The inputs of the reranker's networks, and the weights that they start with."""

from enum import IntEnum

import numpy as np

from stream_rec.model.batch import Floats
from stream_rec.model.simd.lanes import WIDTH
from stream_rec.model.state.rows import CANDIDATE_INPUTS, NETWORKS

NEW, MET, SIMILAR, BASKET = range(NETWORKS)
"""The networks: for a user's new items, for those that they have met, for an item's page, and for a cart."""
LOG_SCALE = 0.25
FLAG = 2 ** (1 / LOG_SCALE)
"""The value whose input is 1."""
USUAL_SHARE = 2.0**-11
"""Shares are given as multiples of this, which keeps their input near 0."""


class Input(IntEnum):
    """Of a candidate. Weights are stored by these numbers, so a new input takes a free one."""

    MATCH = 0
    LASTING_MATCH = 1
    REVERSE_MATCH = 2
    TARGET_LENGTH = 3
    LAST_CONTENT = 4
    RECENT_CONTENT = 5
    LASTING_CONTENT = 6
    RATING_BIAS = 7
    RATING_MATCH = 8
    RETURN_RATE = 9
    VOTES = 10
    COMPANION_VOTES = 11
    HAS_EVENTS = 12
    LASTING_COSINE = 13
    VOTERS = 14
    ONE = 15

    # From here on, a network gets LOG_SCALE·log₂ of each value.
    SHARE = WIDTH
    LIFT = WIDTH + 1
    VOTE_LIFT = WIDTH + 2
    CONTENT_LIFT = WIDTH + 3
    FOLLOWED = WIDTH + 4
    PRECEDED = WIDTH + 5
    PAIRED = WIDTH + 6
    EVENTS = WIDTH + 7
    TRENDS = WIDTH + 8
    """Five in a row: the item's count at a half-life, against what its share would give."""
    OPENINGS = WIDTH + 13
    """Three in a row: the same, for the events with which visits began."""

    # Only for an item that the user has met.
    AGE = 2 * WIDTH
    AGE_IN_DAYS = 2 * WIDTH + 1
    AGE_AT_LAST_EVENT = 2 * WIDTH + 2
    AGE_AGAINST_USUAL = 2 * WIDTH + 3
    VISITS = 2 * WIDTH + 4
    REPEATS = 2 * WIDTH + 5
    HABIT = 2 * WIDTH + 6
    HABIT_SHARE = 2 * WIDTH + 7
    WEIGHT = 2 * WIDTH + 8
    BOUGHT = 2 * WIDTH + 9
    RETURN_ODDS = 2 * WIDTH + 10
    REPURCHASE_ODDS = 2 * WIDTH + 11
    RECENCY = 2 * WIDTH + 12
    MET_SINCE = 2 * WIDTH + 13
    IN_LAST_VISIT = 2 * WIDTH + 14


class BasketInput(IntEnum):
    """Only for an item that is new to a user who buys baskets, whose many lines can teach more weights.

    They take the places of a met item's inputs, which belong to another network.
    """

    OPENINGS = 2 * WIDTH
    """Four in a row: `Input.OPENINGS` at more half-lives, since a shop's offers last for days."""
    ALIKE_ITEMS = 2 * WIDTH + 4
    """About how many of the user's items are like it, against what is usual for a history of that size."""
    KNOWN_TERMS = 2 * WIDTH + 5
    """Like `Input.LASTING_CONTENT`, but a term counts by the root of its weight, so rare purchases tell too."""
    END = 2 * WIDTH + 6


class Context(IntEnum):
    """The same for all candidates of a list. A network gets LOG_SCALE·log₂ of each value."""

    ONE = 0
    PAUSE = 1
    PAUSE_IN_DAYS = 2
    STARTS_VISIT = 3
    SAME_MOMENT = 4
    ITEMS = 5
    RETURN_RATE = 6
    VISIT_EVENTS = 7
    LAST_EVENTS = 8
    LAST_WEIGHT = 9
    MAINSTREAM = 10
    HABITS = 11
    LAST_TREND = 12


def first_weights() -> Floats:
    """Of the direct path from inputs to score. They make sensible lists until the stream has taught better ones."""
    weights = np.zeros((NETWORKS, CANDIDATE_INPUTS), np.float32)
    weights[:, [Input.SHARE, Input.LIFT]] = 1 / LOG_SCALE, 0.75 / LOG_SCALE
    weights[:, [Input.MATCH, Input.VOTES, Input.RECENT_CONTENT, Input.LASTING_CONTENT]] = 2.0, 1.0, 2.0, 1.0
    weights[MET, [Input.VISITS, Input.RETURN_ODDS, Input.REPURCHASE_ODDS]] = 1 / LOG_SCALE
    weights[BASKET, [Input.PAIRED, Input.COMPANION_VOTES]] = 2 / LOG_SCALE, 4.0
    return weights

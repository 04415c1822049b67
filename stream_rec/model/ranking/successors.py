"""For each item, a small table of the items that users went on to, with counts that fade."""

from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.ranking.count_tables import add_count
from stream_rec.model.simd.compiling import inline
from stream_rec.model.simd.lanes import WIDTH, broadcast, greater, load, matching, root, store, total
from stream_rec.model.state.journal import Journal, touch
from stream_rec.model.state.rows import NONE, SUCCESSORS, ItemArrays, Record

MEMORY = 300.0
"""A count fades to 1/e over this many departures from its item."""
VOTERS = 6
"""How many of a user's last items vote for their successors."""
VOTE_TABLE_SIZE = VOTERS * SUCCESSORS
PRIOR_COUNT = 5
"""Added to each table's departures, so that a single transition gives only a weak vote."""
CHANCE = 0.5
"""Subtracted from the square root of each count, since a transition seen once may be chance."""
_STEP_BACK = 0.8
"""The weight of each of a user's last items, relative to the next more recent one."""
_NEAR = 2


class VoteTable(NamedTuple):
    """The successor tables of a user's last items, end to end."""

    items: Indices
    votes: Floats


def new_vote_table() -> VoteTable:
    return VoteTable(np.full(VOTE_TABLE_SIZE, NONE, np.int32), np.zeros(VOTE_TABLE_SIZE, np.float32))


@inline
def cast_votes(user: Record, items: ItemArrays, voters: int, vote_table: VoteTable) -> None:
    """A vote is the square root of a transition's share, so several items that agree outweigh one strong one."""
    for voter in range(voters):
        source = items.head[max(user.recent[voter], 0)]
        departures = min(source.departures, MEMORY) + PRIOR_COUNT
        weight = user.recent_weights[voter] / (1 + voter) / np.sqrt(departures)
        for at in range(0, SUCCESSORS, WIDTH):
            roots = greater(root(load(source.successor_counts, at)) - CHANCE, 0)
            store(vote_table.votes, voter * SUCCESSORS + at, weight * roots)
            store(vote_table.items, voter * SUCCESSORS + at, load(source.successors, at))


@inline
def votes_for(vote_table: VoteTable, voters: int, item: int) -> float:
    votes = broadcast(-0.0)  # The compiler drops an addition to -0.0, but not one to 0.0.
    for first in range(0, SUCCESSORS, WIDTH):
        column = broadcast(-0.0)
        for at in range(first, voters * SUCCESSORS, SUCCESSORS):
            column += matching(vote_table.items, at, item, load(vote_table.votes, at))
        votes += column
    return float(total(votes))


@inline
def take_votes(vote_table: VoteTable, place: int) -> float:
    """All votes for the item at this place, which must be its first. Those of later voters are cleared."""
    item, later_votes = vote_table.items[place], broadcast(-0.0)
    for at in range((place // SUCCESSORS + 1) * SUCCESSORS, VOTE_TABLE_SIZE, WIDTH):
        votes = load(vote_table.votes, at)
        taken = matching(vote_table.items, at, item, votes)
        store(vote_table.votes, at, votes - taken)
        later_votes += taken
    return float(vote_table.votes[place] + total(later_votes))


@inline
def _count(source: Record, item: int, amount: float) -> None:
    source.departures += amount
    add_count(source.successors, source.successor_counts, item, amount, MEMORY)


@inline
def learn_transitions(user: Record, items: ItemArrays, journal: Journal, item: int, amount: float) -> None:
    """Count `item` as a successor of the user's last two items.

    A table that still has room takes weaker evidence too: items met further on, and items met before its own.
    """
    for place in range(VOTERS):
        source = user.recent[place]
        if user.recent_weights[place] > 0 and source != item:
            if place < _NEAR or items.head[source].departures < SUCCESSORS:
                touch(journal, source)
                _count(items.head[source], item, amount)
            if items.head[item].departures < SUCCESSORS:
                _count(items.head[item], source, amount)
        amount *= _STEP_BACK

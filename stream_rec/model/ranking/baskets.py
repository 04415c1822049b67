"""What is bought together. A basket is a user's purchases in one visit, in no order."""

import numpy as np

from stream_rec.contracts.type_bits import PURCHASE
from stream_rec.model.batch import EventBatch, Indices
from stream_rec.model.ranking.count_tables import add_count
from stream_rec.model.simd.compiling import inline
from stream_rec.model.state.journal import Journal, touch
from stream_rec.model.state.rows import BASKET, NONE, ItemArrays, Record

MEMORY = 2_000.0
"""A count fades to 1/e over this many pairings of its item."""


def learning_order(batch: EventBatch) -> Indices:
    """The batch's order, but each order's lines start at a random one and run either way.

    They share one time, and often come sorted by id, which would be learned as what users choose first and next.
    """
    order, bought = np.arange(len(batch.users), dtype=np.int32), batch.types & PURCHASE != 0
    if len(order) < 2 or not bought.any():
        return order
    follows = bought[1:] & bought[:-1] & (np.diff(batch.users) == 0) & (np.diff(batch.times) == 0)
    firsts = np.flatnonzero(np.append(True, ~follows))
    lengths = np.diff(firsts, append=len(order))
    lots = (batch.items[firsts] + batch.times[firsts].astype(np.int64)) * 0x2545F4914F6CDD1D >> 32
    firsts, lots, lengths = (np.repeat(each, lengths) for each in (firsts, lots, lengths))
    return np.asarray(firsts + (lots // 2 + (order - firsts) * (lots % 2 * 2 - 1)) % lengths, np.int32)


@inline
def _pair(item: Record, companion: int, amount: float) -> None:
    item.pairings += amount
    add_count(item.companions, item.companion_counts, companion, amount, MEMORY)


@inline
def in_basket(user: Record, item: int) -> bool:
    found = False
    for place in range(BASKET):
        found |= user.basket[place] == item
    return found


@inline
def learn_companions(user: Record, items: ItemArrays, journal: Journal, item: int, amount: float) -> None:
    """Pair the item with the basket's others. The fuller a basket is, the less each further pair says."""
    for place in range(BASKET):
        other = user.basket[place]
        if other != NONE:
            touch(journal, other)
            _pair(items.head[other], item, amount / (1 + place) ** 0.5)
            _pair(items.head[item], other, amount / (1 + place) ** 0.5)


@inline
def add_to_basket(user: Record, item: int) -> None:
    for place in range(BASKET - 1, 0, -1):
        user.basket[place] = user.basket[place - 1]
    user.basket[0] = item


@inline
def take_from_basket(user: Record, item: int) -> None:
    for place in range(BASKET):
        if user.basket[place] == item:
            user.basket[place] = NONE

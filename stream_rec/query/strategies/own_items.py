"""Lists of the user's own items. Each names the very variant that they met."""

import numpy as np

from stream_rec.contracts import type_bits
from stream_rec.model.batch import Records
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import NEW
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import SparseStrategy, softmax

_VIEWS = sum(1 << type_bits.BUILT_IN.index(name) for name in ("view", "click"))


def _wanted(query: ListQuery, types: int) -> Records:
    """The entries with one of these types, unless the user has since disliked the item or rated it low."""
    history, model = query.user.history, query.snapshot.model
    is_liked = (history["weight"] > 0) & ~(history["rating"] < sum(model.rating_scale) / 2)
    return history.compress((history["types"] & types != 0) & is_liked & (history["item"] < len(model.items)))


class RecentlyViewed(SparseStrategy):
    """The k-th latest scores 1/k."""

    hides = "nothing"
    pool = None
    cause = "viewed"

    def find(self) -> Ranked:
        viewed = _wanted(self.query, _VIEWS)
        latest_first = viewed["item"][np.argsort(viewed["time"], kind="stable")[::-1]]
        return Ranked(latest_first, np.reciprocal(np.arange(1, len(viewed) + 1, dtype=np.float32)))


class BuyAgain(SparseStrategy):
    """By the model's chance that each is wanted now. The scores of all that the user has bought add up to 1."""

    hides = "nothing"
    pool = None
    cause = "bought"

    def find(self) -> Ranked:
        items = _wanted(self.query, type_bits.PURCHASE)["item"].copy()
        _, scores = lists.score(self.model, lists.Subject(self.query.user, NEW, self.query.now), items)
        return Ranked(items, softmax(scores))

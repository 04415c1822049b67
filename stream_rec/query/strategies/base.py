"""What the pipeline asks of a strategy. Only `score` is required."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from stream_rec.contracts.answers import Cause
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery

Hiding = Literal["for good", "for a while", "nothing"]


class Explanation(NamedTuple):
    cause: Cause
    contributions: dict[int, float]
    """What items of the user's history added to the score. Only those that made a real difference."""


class Strategy(ABC):
    """Made for one query."""

    is_slow: ClassVar[bool] = False
    """Whether it visits every item or every user. It then runs unlocked, so it may only read the model's rows."""
    explores: ClassVar[bool] = False
    """Whether its lists give some places to new items."""
    hides: ClassVar[Hiding] = "for good"
    """How long it hides what the user has met, where the settings do not say. See `scoring.hidden_items`."""
    pool: ClassVar[np.ufunc | None] = np.add
    """Makes a group's score from its variants'. With None, each variant stands for itself alone."""
    least_score: ClassVar[float | None] = None
    """If given, an item or a group that scores less is not listed."""
    cause: ClassVar[Cause] = "filler"
    """What puts an item in its lists, unless `explain` knows better."""
    fallback: ClassVar[type["Strategy"] | None] = None
    """The strategy that fills the rest of the list when this one finds too few items."""

    def __init__(self, query: ListQuery) -> None:
        self.query = query
        self.model = query.snapshot.model

    @abstractmethod
    def score(self, items: Indices) -> Floats:
        """Higher is better."""

    def candidates(self) -> Indices | None:
        """The only items that it can score, sorted, or None for all."""
        return None

    def has_index(self) -> bool:
        return False

    def search(self, item_filter: ItemFilter, n: int) -> Ranked:
        """If it has an index: the best `n` of all items by `score`."""
        raise NotImplementedError

    def boosted(self, scores: Floats, factors: Floats) -> Floats:
        """The scores with their odds multiplied. By default a score is a share, and 0 a very small one."""
        return np.asarray(np.where(factors == 1, scores, (scores + 1e-20) * factors))

    def reported(self, scores: Floats) -> Floats:
        """The scores as callers get them."""
        return scores

    def first_stage(self) -> "Strategy | None":
        """If `score` is too costly for every item: a cheaper strategy, whose best are given to `rerank`."""
        return None

    def rerank(self, items: Indices) -> Ranked:
        """These items and any others that it thinks of, with their scores, in any order."""
        return Ranked(items, self.score(items))

    def explain(self, ranked: Ranked) -> list[Explanation]:
        return [Explanation(self.cause, {})] * len(ranked.items)


def softmax(scores: Floats) -> Floats:
    """From log₂ of chances to shares that add up to 1."""
    return np.asarray(np.exp2(scores - np.logaddexp2.reduce(scores, initial=-np.inf)))


class LogOddsStrategy(Strategy):
    """Its scores are log₂ of an item's chance."""

    pool: ClassVar[np.ufunc | None] = np.logaddexp2
    hides: ClassVar[Hiding] = "for a while"

    def boosted(self, scores: Floats, factors: Floats) -> Floats:
        return np.asarray(scores + np.log2(factors))


class SparseStrategy(Strategy):
    """It finds all its items at once. Any other scores 0."""

    @abstractmethod
    def find(self) -> Ranked:
        """Distinct items with their scores, in any order."""

    @cached_property
    def _found(self) -> Ranked:
        items, scores = self.find()
        order = np.argsort(items)
        return Ranked(items[order].astype(np.int32), scores[order])

    def candidates(self) -> Indices:
        return self._found.items

    def score(self, items: Indices) -> Floats:
        found, scores = self._found
        places = np.searchsorted(found, items)
        return np.asarray(np.append(scores, np.float32(0))[places] * (np.append(found, -1)[places] == items))

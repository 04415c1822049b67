"""For an item's page: what its visitors go on to. A score is from 0 to 1, and an average item would get a half."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import SIMILAR
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy
from stream_rec.query.strategies.first_stage import FirstStage

_POPULARITY_DISCOUNT = 0.25
"""The power of its share by which an item's chance is divided, so that bestsellers are not on every page."""


class Similar(Strategy):
    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        self._subject = lists.page_subject(self.model, query.anchors, SIMILAR)

    def score(self, items: Indices) -> Floats:
        return self._as_fractions(*lists.score(self.model, self._subject, items))

    def first_stage(self) -> Strategy:
        return FirstStage(self.query, self._subject.user, self._subject.now)

    def rerank(self, items: Indices) -> Ranked:
        items, scores = lists.score(self.model, self._subject, items, proposes=True)
        return Ranked(items, self._as_fractions(items, scores))

    def _as_fractions(self, items: Indices, scores: Floats) -> Floats:
        log_mean = -np.log2(max(self.model.shared["item_rows"][0], 1))
        log_odds = (
            scores - log_mean - _POPULARITY_DISCOUNT * np.maximum(scoring.priors(self.model, items) - log_mean, 0)
        )
        return np.asarray((1 + log_odds / (np.abs(log_odds) + 4)) / 2, np.float32)

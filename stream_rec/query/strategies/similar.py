"""For an item's page: what its visitors go on to. A score is from 0 to 1, and an average item would get a half."""

import math

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import SIMILAR
from stream_rec.model.state.rows import NONE
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.stand_ins import page_items
from stream_rec.query.strategies.base import LogOddsStrategy, Strategy
from stream_rec.query.strategies.first_stage import FirstStage

_POPULARITY_DISCOUNT = 0.25
"""The power of its share by which an item's chance is divided, so that bestsellers are not on every page."""
_BROAD_SHARE = 1 / 16
"""A category that holds more of the catalogue, as a genre does, says little of what belongs on an item's page."""
_MOST_OFF_SHELF = 1.5
"""In log₂ of the odds. Without it, a grocer's page for nappies shows what is in every basket."""


class Similar(LogOddsStrategy):
    cause = "similar"

    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        self._subject = lists.page_subject(self.model, page_items(query.snapshot, query.anchors), SIMILAR)

    def score(self, items: Indices) -> Floats:
        return self._against_average(*lists.score(self.model, self._subject, items))

    def first_stage(self) -> Strategy:
        return FirstStage(self.query, self._subject.user, self._subject.now)

    def rerank(self, items: Indices) -> Ranked:
        items, scores = lists.score(self.model, self._subject, items, proposes=True)
        return Ranked(items, self._against_average(items, scores))

    def reported(self, scores: Floats) -> Floats:
        return np.asarray((1 + scores / (np.abs(scores) + 4)) / 2)

    def _against_average(self, items: Indices, scores: Floats) -> Floats:
        log_mean = -math.log2(max(self.model.shared["item_rows"][0], 1))
        surplus = np.maximum(scoring.priors(self.model, items) - log_mean, 0)
        return np.asarray(scores - log_mean - _POPULARITY_DISCOUNT * surplus - self._off_shelf(items), np.float32)

    def _off_shelf(self, items: Indices) -> Floats | float:
        """What an item loses for sharing none of the anchor's categories. The narrower those are, the more it loses."""
        columns, anchor = self.query.snapshot.catalog.columns, self.query.anchors[0]
        categories = self.query.snapshot.catalog.entry(anchor).categories
        largest = max(map(columns.category_sizes.__getitem__, categories), default=math.inf)
        if (narrowness := _BROAD_SHARE * len(columns.entries) / largest) <= 1:
            return 0.0
        tags = self.model.items["tags"]
        shares_one = np.isin(tags[items], tags[anchor][tags[anchor] != NONE]).any(axis=1)
        return np.where(shares_one, 0, min(math.log2(narrowness), _MOST_OFF_SHELF)).astype(np.float32)

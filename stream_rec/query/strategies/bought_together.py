"""What was in one basket with the query's anchors. The scores of all such items add up to 1."""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import BASKET
from stream_rec.query.strategies.base import Strategy


class BoughtTogether(Strategy):
    def candidates(self) -> Indices:
        model, anchors = self.model, list(self.query.anchors)
        companions = np.setdiff1d(model.items["companions"][anchors], anchors)
        companions = companions[(companions >= 0) & (companions < len(model.items))].astype(np.int32)
        self._items, scores = lists.score(model, lists.page_subject(model, anchors, BASKET), companions)
        self._shares = np.exp2(scores - np.logaddexp2.reduce(scores, initial=-np.inf))
        return self._items

    def score(self, items: Indices) -> Floats:
        return np.asarray(self._shares[np.searchsorted(self._items, items)])

"""What was in one basket with the query's anchors. The scores of all such items add up to 1."""

import numpy as np

from stream_rec.model.reranking import lists
from stream_rec.model.reranking.inputs import BASKET
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.stand_ins import page_items
from stream_rec.query.strategies.base import SparseStrategy, softmax


class BoughtTogether(SparseStrategy):
    hides = "for a while"
    cause = "bought_together"

    def find(self) -> Ranked:
        model, cart = self.model, list(page_items(self.query.snapshot, self.query.anchors))
        companions = np.setdiff1d(model.items["companions"][cart], cart)
        companions = companions[(companions >= 0) & (companions < len(model.items))].astype(np.int32)
        items, scores = lists.score(model, lists.page_subject(model, cart, BASKET), companions)
        return Ranked(items, softmax(scores))

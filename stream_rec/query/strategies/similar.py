"""Items by their cosine to the query's anchor."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.top import unit_rows
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy


class Similar(Strategy):
    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        anchors = np.array([] if query.anchor is None else [query.anchor], np.int32)
        self._vector = scoring.similarity_vectors(self.model, anchors).sum(axis=0)
        self.is_possible = bool(self._vector.any())
        """False for an unknown anchor, or a model with no ranking factors."""

    def score(self, items: Indices) -> Floats:
        cosines = unit_rows(scoring.similarity_vectors(self.model, items)) @ unit_rows(self._vector)
        return np.asarray(cosines.clip(-1, 1))

    def search(self, item_filter: ItemFilter, n: int) -> Ranked | None:
        index = self.query.snapshot.similarity_index
        return index.nearest(self._vector, item_filter, n) if index else None

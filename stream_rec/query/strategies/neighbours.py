"""What the nearest users liked, weighted by their cosines."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.top import neighbours_liked
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.strategies.base import Explanation, Strategy
from stream_rec.query.strategies.ranking import Ranking

NEIGHBOURS = 30


class Neighbours(Strategy):
    is_slow = True
    fallback = Ranking
    cause = "neighbours"

    def candidates(self) -> Indices:
        find, vector = self.query.find_neighbours, scoring.user_vectors(self.model, self.query.user.row)[0]
        near = [(cosine, history) for cosine, history in (find(vector, NEIGHBOURS) if find else ()) if cosine > 0]
        items, scores = neighbours_liked(
            np.array([cosine for cosine, _ in near]),
            [history["item"] for _, history in near],
            [self._liking(history) for _, history in near],
        )
        order = np.argsort(items[scores > 0])
        self._items, self._scores = items[scores > 0][order], scores[scores > 0][order]
        return self._items

    def score(self, items: Indices) -> Floats:
        return self._scores[np.searchsorted(self._items, items)]

    def explain(self, ranked: Ranked) -> list[Explanation]:
        liked, others = ranked.scores > 0, Ranking(self.query).explain(ranked)
        return [Explanation(self.cause, {}) if own else other for own, other in zip(liked, others, strict=True)]

    def _liking(self, history: Records) -> Floats:
        """A rating runs from -1 at the bottom of the scale to 1 at its top. Other events count by their weight."""
        low, high = self.model.rating_scale
        rated = (2 * history["rating"] - low - high) / (high - low)
        return np.asarray(np.where(np.isnan(rated), history["weight"], rated).clip(-1, 1), np.float32)

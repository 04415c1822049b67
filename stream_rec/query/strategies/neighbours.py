"""What the nearest users liked, weighted by their cosines."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Records
from stream_rec.model.top import neighbours_liked
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.strategies.base import Explanation, SparseStrategy
from stream_rec.query.strategies.ranking import Ranking

NEIGHBOURS = 30


class Neighbours(SparseStrategy):
    is_slow = True
    fallback = Ranking
    cause = "neighbours"

    def find(self) -> Ranked:
        find, vector = self.query.find_neighbours, scoring.user_vectors(self.model, self.query.user.row)[0]
        near = [(cosine, history) for cosine, history in (find(vector, NEIGHBOURS) if find else ()) if cosine > 0]
        items, scores = neighbours_liked(
            np.array([cosine for cosine, _ in near]),
            [history["item"] for _, history in near],
            [self._liking(history) for _, history in near],
        )
        kept = (scores > 0) & (items < len(self.model.items))
        return Ranked(items[kept], scores[kept])

    def explain(self, ranked: Ranked) -> list[Explanation]:
        liked = ranked.scores > 0
        fillers = iter(
            () if liked.all() else Ranking(self.query).explain(Ranked._make(each[~liked] for each in ranked))
        )
        return [Explanation(self.cause, {}) if own else next(fillers) for own in liked]

    def _liking(self, history: Records) -> Floats:
        """A rating runs from -1 at the bottom of the scale to 1 at its top. Other events count by their weight."""
        low, high = self.model.rating_scale
        rated = (2 * history["rating"] - low - high) / (high - low)
        return np.asarray(np.where(np.isnan(rated), history["weight"], rated).clip(-1, 1), np.float32)

"""Items by their share of recent events."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.ranking.popularity import ALL_TIME, TOO_FEW_EVENTS
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.strategies.base import Explanation, Strategy


class Trending(Strategy):
    def score(self, items: Indices) -> Floats:
        return scoring.trending(self.model, items)

    def search(self, item_filter: ItemFilter, n: int) -> Ranked | None:
        index = self.query.snapshot.ranking_index
        return index.trending(item_filter, n) if index else None

    def explain(self, ranked: Ranked) -> list[Explanation]:
        """An item is popular if several users met it, and its share is at least half the mean."""
        is_met = self.model.items["popularity"][ranked.items, ALL_TIME] > TOO_FEW_EVENTS
        is_popular = is_met & (self.score(ranked.items) * len(self.model.items) >= 0.5)
        return [Explanation("popular" if popular else "filler", {}) for popular in is_popular]

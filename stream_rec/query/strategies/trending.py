"""Items by their share of recent events."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.ranking.popularity import ALL_TIME, TOO_FEW_EVENTS
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.index.ranking import trend_scorer
from stream_rec.query.strategies.base import Explanation, Strategy


class Trending(Strategy):
    def score(self, items: Indices) -> Floats:
        return trend_scorer(self.query.event_type)(self.model, items)

    def has_index(self) -> bool:
        return self.query.snapshot.ranking_index is not None

    def search(self, item_filter: ItemFilter, n: int) -> Ranked:
        assert self.query.snapshot.ranking_index
        return self.query.snapshot.ranking_index.trending(item_filter, n, self.query.event_type)

    def explain(self, ranked: Ranked) -> list[Explanation]:
        """An item is popular if several users met it, and its share is at least half the mean."""
        is_met = self.model.items["popularity"][ranked.items, ALL_TIME] > TOO_FEW_EVENTS
        is_popular = is_met & (scoring.trending(self.model, ranked.items) * len(self.model.items) >= 0.5)
        return [Explanation("popular" if popular else "filler", {}) for popular in is_popular]


class TrendingByType(Trending):
    """Only items that have had an event of the query's type. For purchases, these are the bestsellers."""

    hides = "for a while"
    least_score = 1e-15

    def explain(self, ranked: Ranked) -> list[Explanation]:
        return [Explanation("popular", {})] * len(ranked.items)

"""Ways to score a list. A new strategy is a module here with a `Strategy` class, added to `STRATEGIES`."""

from stream_rec.contracts.list_options import StrategyName
from stream_rec.query.strategies.base import Strategy
from stream_rec.query.strategies.neighbours import Neighbours
from stream_rec.query.strategies.ranking import Ranking
from stream_rec.query.strategies.rating import PredictedRating
from stream_rec.query.strategies.trending import Trending

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "ranking": Ranking,
    "rating": PredictedRating,
    "neighbours": Neighbours,
    "trending": Trending,
}
"""Those that a request may name."""

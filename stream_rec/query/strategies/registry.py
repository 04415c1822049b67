"""The strategies that a request may name."""

from stream_rec.contracts.list_options import StrategyName
from stream_rec.query.strategies.base import Strategy
from stream_rec.query.strategies.bought_together import BoughtTogether
from stream_rec.query.strategies.latest import Latest
from stream_rec.query.strategies.neighbours import Neighbours
from stream_rec.query.strategies.own_items import BuyAgain, RecentlyViewed
from stream_rec.query.strategies.ranking import Ranking
from stream_rec.query.strategies.rating import PredictedRating
from stream_rec.query.strategies.similar import Similar
from stream_rec.query.strategies.trending import Trending

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "ranking": Ranking,
    "rating": PredictedRating,
    "neighbours": Neighbours,
    "trending": Trending,
    "recently_viewed": RecentlyViewed,
    "buy_again": BuyAgain,
    "latest": Latest,
    "similar": Similar,
    "bought_together": BoughtTogether,
}

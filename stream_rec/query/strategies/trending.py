"""Items by their share of recent events."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.strategies.base import Strategy


class Trending(Strategy):
    def score(self, items: Indices) -> Floats:
        return scoring.trending(self.model, items)

    def search(self, item_filter: ItemFilter, n: int) -> Ranked | None:
        index = self.query.snapshot.ranking_index
        return index.trending(item_filter, n) if index else None

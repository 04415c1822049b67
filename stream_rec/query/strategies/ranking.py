"""The default: what the user is likeliest to want next."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy


class Ranking(Strategy):
    explores = True

    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        self._user_query = scoring.query(self.model, query.user)

    def score(self, items: Indices) -> Floats:
        return scoring.score(self.model, self._user_query, items)

    def search(self, item_filter: ItemFilter, n: int) -> Ranked | None:
        index = self.query.snapshot.ranking_index
        return index.best(self._user_query, item_filter, n) if index else None

    def contributions(self, item: int) -> dict[int, float]:
        met, amounts = scoring.contributions(self.model, self.query.user, item)
        return dict(zip(met.tolist(), amounts.tolist(), strict=True))

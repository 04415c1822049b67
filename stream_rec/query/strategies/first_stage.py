"""The model's quick score, by which an index finds the candidates for the reranker."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.state.users import User
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.strategies.base import Strategy


class FirstStage(Strategy):
    def __init__(self, query: ListQuery, user: User, now: float) -> None:
        super().__init__(query)
        self._user_query = scoring.query(self.model, user, now)

    def score(self, items: Indices) -> Floats:
        return scoring.score(self.model, self._user_query, items)

    def has_index(self) -> bool:
        return self.query.snapshot.ranking_index is not None

    def search(self, item_filter: ItemFilter, n: int) -> Ranked:
        assert self.query.snapshot.ranking_index
        return self.query.snapshot.ranking_index.best(self._user_query, item_filter, n)

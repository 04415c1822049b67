"""Short plain lists, which are most of the traffic. Users who ask together are read from Redis in one trip."""

from collections.abc import Sequence

from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.requests import ListRequest
from stream_rec.query.live.engine import Engine
from stream_rec.query.live.variants import ListPlan
from stream_rec.service.executors import Batcher, Executor

PlannedRequest = tuple[ListRequest, ListPlan]

_SHORT = 100


def is_quick(request: ListRequest, plan: ListPlan) -> bool:
    extras = request.history or request.candidates or request.category or request.explain
    short = max(request.n, len(request.exclude)) <= _SHORT
    return short and request.user_id is not None and not (extras or plan.diversity or plan.novelty)


class QuickLists(Batcher[PlannedRequest, Recommendations]):
    def __init__(self, engine: Engine, executor: Executor) -> None:
        super().__init__(self._make_in_thread)
        self._engine, self._executor = engine, executor

    async def _make_in_thread(self, batch: Sequence[PlannedRequest]) -> list[Recommendations]:
        return await self._executor.run(self._make, batch)

    def _make(self, batch: Sequence[PlannedRequest]) -> list[Recommendations]:
        engine = self._engine
        with engine.live.with_users([str(request.user_id) for request, _ in batch]) as (snapshot, users):
            return [engine.recommend_to(snapshot, user, *asked) for user, asked in zip(users, batch, strict=True)]

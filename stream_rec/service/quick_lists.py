"""Short lists, which are most of the traffic. Users who ask together are read from Redis in one trip."""

from collections.abc import Sequence

from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.batches import BadEntry
from stream_rec.contracts.requests import ListRequest
from stream_rec.query.live.engine import Asked, Engine
from stream_rec.query.planning import ListPlan
from stream_rec.service.executors import Batcher, Executor

_SHORT = 100


def is_quick(request: ListRequest, plan: ListPlan) -> bool:
    spec = plan.spec
    extras = request.history or spec.candidates or spec.explain or spec.diversity or spec.novelty
    return max(spec.n, len(spec.exclude)) <= _SHORT and not extras


class QuickLists(Batcher[Asked, Recommendations | BadEntry]):
    def __init__(self, engine: Engine, executor: Executor) -> None:
        super().__init__(self._make)
        self._engine, self._executor = engine, executor

    async def _make(self, batch: Sequence[Asked]) -> list[Recommendations | BadEntry]:
        return await self._executor.run(self._engine.recommend_each, batch)

"""Short plain lists, which are most of the traffic.

Users who ask together are read from Redis in one trip, in a thread. Their lists are then made on the event loop, since
each takes less time than handing it to a thread and back.
"""

from collections.abc import Sequence

from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.requests import ListRequest
from stream_rec.model.state.users import User
from stream_rec.query.live.engine import Engine
from stream_rec.query.live.model import LiveSnapshot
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
        super().__init__(self._make_all)
        self._engine, self._executor = engine, executor

    async def _make_all(self, batch: Sequence[PlannedRequest]) -> list[Recommendations]:
        live = self._engine.live
        snapshot, users = await self._executor.run(self._read, batch)
        if not live.try_lock(snapshot):  # The event loop must not wait for another thread.
            return await self._executor.run(self._read_and_make, batch)
        try:
            return self._make(batch, snapshot, users)
        finally:
            live.lock.release()

    def _read(self, batch: Sequence[PlannedRequest]) -> tuple[LiveSnapshot, list[User | None]]:
        with self._engine.live.with_users(_user_ids(batch)) as found:
            return found

    def _read_and_make(self, batch: Sequence[PlannedRequest]) -> list[Recommendations]:
        with self._engine.live.with_users(_user_ids(batch)) as found:
            return self._make(batch, *found)

    def _make(
        self, batch: Sequence[PlannedRequest], snapshot: LiveSnapshot, users: list[User | None]
    ) -> list[Recommendations]:
        return [self._engine.recommend_to(snapshot, user, *asked) for user, asked in zip(users, batch, strict=True)]


def _user_ids(batch: Sequence[PlannedRequest]) -> list[str]:
    return [str(request.user_id) for request, _ in batch]

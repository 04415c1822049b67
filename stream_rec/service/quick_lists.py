"""Short plain lists, which are most of the traffic.

Users who ask together are read from Redis in one trip, in a thread. Their lists are then made on the event loop, since
each takes less time than handing it to a thread and back.
"""

from collections.abc import Sequence

from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.requests import ListRequest
from stream_rec.model.state.users import User
from stream_rec.query.lists import asker_of, make_list
from stream_rec.query.live.model import LiveModel, Snapshot
from stream_rec.query.live.variants import Plan
from stream_rec.service.executors import Batcher, Executor

Asked = tuple[ListRequest, Plan]

_SHORT = 100


def is_quick(request: ListRequest, plan: Plan) -> bool:
    extras = request.history or request.candidates or request.category or request.explain
    short = max(request.n, len(request.exclude)) <= _SHORT
    return short and request.user_id is not None and not (extras or plan.scans or plan.diversity or plan.novelty)


class QuickLists(Batcher[Asked, Recommendations]):
    def __init__(self, live: LiveModel, executor: Executor) -> None:
        super().__init__(self._make_all)
        self._live, self._executor = live, executor

    async def _make_all(self, batch: Sequence[Asked]) -> list[Recommendations]:
        def make(snapshot: Snapshot, users: list[User | None]) -> list[Recommendations]:
            return [
                make_list(snapshot, request, plan, asker_of(snapshot, user, ()))
                for (request, plan), user in zip(batch, users, strict=True)
            ]

        live, user_ids = self._live, [str(request.user_id) for request, _ in batch]
        snapshot, users = await self._executor.run(live.with_users, user_ids, lambda snapshot, users: (snapshot, users))
        if made := live.if_idle(snapshot, lambda: make(snapshot, users)):
            return made
        return await self._executor.run(live.with_users, user_ids, make)

"""What the routes share: connections, the engine, and the threads that run their blocking calls."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Annotated
from weakref import WeakSet

from fastapi import Depends, Request

from stream_rec.contracts.answers import Lists, Receipt, Recommendations
from stream_rec.contracts.batches import BadEntry
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.list_options import StrategyName
from stream_rec.contracts.requests import Audience, ListSpec, PageRequest
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.kafka.publisher import KeyedMessage
from stream_rec.monitoring.status import StatusReader
from stream_rec.query.live.engine import Asked, Engine
from stream_rec.query.live.model import LiveSnapshot
from stream_rec.query.planning import ListPlan
from stream_rec.query.strategies.registry import STRATEGIES
from stream_rec.query.warm_up import warm_up
from stream_rec.service.executors import Executor
from stream_rec.service.quick_lists import QuickLists, is_quick
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.writing.writer import Writer

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.25


class Backend:
    def __init__(self, settings: Settings, on_load: Callable[[], None]) -> None:
        """`on_load` is called, in a thread, whenever a model has been loaded whole."""
        self.settings = settings
        self._open = ExitStack()
        self.store = self._open.enter_context(closing(Store(settings)))
        self.writer = self._open.enter_context(closing(Writer(settings, self.store)))
        self.status = self._open.enter_context(closing(StatusReader(settings, self.store)))
        self.engine = Engine(settings, self.store)
        # Separate threads, so that no kind of request can hold up a quicker kind.
        self.reads = self._executor("reads", 4)
        self.scans = self._executor("scans", 2)
        """For work that visits every item or every user."""
        self.writes = self._executor("writes", 64)
        self.waiting_writes = self._executor("waiting-writes", 64)
        self.monitoring = self._executor("monitoring", 4)
        """For the status and the probes."""
        self._quick_lists = QuickLists(self.engine, self._executor("quick-lists", 1))
        self._on_load = on_load
        self._loaded: WeakSet[LiveSnapshot] = WeakSet()
        self.ready = False

    async def recommend(self, asked: Asked) -> Recommendations:
        request, route = asked
        plan = self._likely_plan(request, request, route)
        if not plan or STRATEGIES[plan.strategy].is_slow or not is_quick(request, plan):
            return await self._executor_for([plan]).run(self.engine.recommend, request, route)
        answer = await self._quick_lists.ask(asked)
        if isinstance(answer, BadEntry):
            raise answer
        return answer

    async def page(self, request: PageRequest) -> Lists:
        plans = [self._likely_plan(spec, request, None) for spec in request.lists]
        return await self._executor_for(plans).run(self.engine.page, request)

    async def write(self, messages: Sequence[KeyedMessage], wait: bool) -> Receipt:
        await (self.waiting_writes if wait else self.writes).run(self.writer.write, messages, wait)
        return {"accepted": len(messages), "stored": wait or not self.settings.deployment.has_durable_topic}

    def rules(self) -> EventRules:
        """Blocks. Those that consumers will apply."""
        return (self.store.manifest() or self.engine.live.item_cache.manifest).settings

    async def follow(self, stop: Callable[[Exception], None]) -> None:
        """Keep the model current between requests, so that none waits for a long catch-up."""
        reported = False
        try:
            await asyncio.to_thread(warm_up)
            while True:
                fault = await asyncio.to_thread(self._refresh)
                if fault and not reported:
                    log.warning("%s", fault)
                elif reported and not fault:
                    log.info("Serving again.")
                self.ready, reported = not fault, bool(fault)
                await asyncio.sleep(_FOLLOW_SECONDS)
        except Exception as error:
            self.ready = False
            stop(error)

    def close(self) -> None:
        self._open.close()

    def _likely_plan(self, spec: ListSpec, audience: Audience, route: StrategyName | None) -> ListPlan | None:
        """It only chooses the thread. The engine plans again, by the scenarios as they are then."""
        try:
            return self.engine.plan(spec, audience, route)
        except BadEntry:
            return None

    def _executor_for(self, plans: list[ListPlan | None]) -> Executor:
        return self.scans if any(plan and STRATEGIES[plan.strategy].is_slow for plan in plans) else self.reads

    def _refresh(self) -> StreamRecError | None:
        """Return a fault that may pass. Raise if the stored model is of another format or other dimensions."""
        try:
            snapshot = self.engine.live.refresh()
        except Unavailable as fault:
            return fault
        except StreamRecError as fault:
            with suppress(Unavailable):
                if manifest := self.store.manifest():
                    manifest.check_dimensions(self.settings)
            return fault
        if snapshot not in self._loaded:
            self._loaded.add(snapshot)
            self._on_load()
        return None

    def _executor(self, name: str, threads: int) -> Executor:
        return self._open.enter_context(closing(Executor(name, threads)))


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


BackendDep = Annotated[Backend, Depends(_backend)]
"""A route's parameter of this type gets the backend."""

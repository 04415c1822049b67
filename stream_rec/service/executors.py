"""Threads for the calls that block, so that the event loop never waits for Redis, Kafka or a long scan."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Generic, ParamSpec, TypeVar

from stream_rec.errors import Unavailable

Arguments = ParamSpec("Arguments")
Question = TypeVar("Question")
Answer = TypeVar("Answer")

_LARGEST_BATCH = 64


class Executor:
    """Threads for one kind of work, which therefore cannot starve another kind.

    A call that was queued when another found a server down is not tried, so that a queue of any length fails after
    one time-out.
    """

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._failed_at = 0.0

    async def run(self, call: Callable[Arguments, Answer], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        queued_at = monotonic()

        def attempt() -> Answer:
            if self._failed_at > queued_at:
                raise Unavailable("Redis, Kafka or the consumers have just failed to answer, so this was not tried.")
            try:
                return call(*args, **kwargs)
            except Unavailable:
                self._failed_at = monotonic()
                raise

        return await asyncio.get_running_loop().run_in_executor(self._pool, attempt)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Batcher(Generic[Question, Answer]):
    """Answers at once when idle. Questions that come meanwhile are answered together in the next batch."""

    def __init__(self, answer_all: Callable[[Sequence[Question]], Awaitable[Sequence[Answer]]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._worker: asyncio.Task[None] | None = None

    def ask(self, question: Question) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((question, future))
        self._worker = self._worker or loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
            try:
                answers = await self._answer_all([question for question, _ in batch])
            except Exception as error:
                batch, self._waiting = batch + self._waiting, []
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), answer in zip(batch, answers, strict=True):
                    if not future.done():
                        future.set_result(answer)
        self._worker = None

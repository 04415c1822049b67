"""Redis, the embedded broker and a consumer, living as long as a `with` block and keeping their state in a folder."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from prometheus_client import CollectorRegistry

from stream_rec.errors import StreamRecError
from stream_rec.local.broker import Broker
from stream_rec.local.redis_server import RedisServer
from stream_rec.runtime import tune_for_consuming
from stream_rec.settings import STACK_FILE, Settings, join_local_stack
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)

Need = Literal["read", "store", "learn"]
"""What a command does with a model: reads one that exists, stores one, or sends it messages to learn."""

_START_SECONDS = 30
_WATCH_SECONDS = 0.1
_RESTARTS_A_MINUTE = 3


class FolderInUse(StreamRecError):
    pass


@contextmanager
def servers(settings: Settings, wait_seconds: float) -> Iterator[Settings]:
    """Redis and a new broker for `settings.data_dir`. Yields the settings that reach them."""
    folder = settings.data_dir
    assert folder is not None
    with ExitStack() as running:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            running.enter_context(FileLock(folder / "stack.lock", timeout=wait_seconds))
        except Timeout:
            raise FolderInUse(f"Another stream-rec runs in {folder}. Stop it, or choose another --data-dir.") from None
        except OSError as error:
            raise StreamRecError(f"Cannot use {folder} as the data folder: {error.strerror}") from None
        (folder / STACK_FILE).unlink(missing_ok=True)
        redis = running.enter_context(closing(RedisServer(folder / "redis")))
        running.enter_context(_in_thread("redis", partial(_keep_running, redis), threading.Event()))
        broker = running.enter_context(closing(Broker()))
        for topic in (*settings.consumed_topics, settings.dead_letter_topic):
            broker.create_topic(topic)
        shared = {"topics", "dead_letter_topic", "key_prefix"}
        addresses = settings.model_dump(include=shared) | {"kafka": broker.address, "redis": redis.url}
        _publish(folder / STACK_FILE, addresses)
        running.callback((folder / STACK_FILE).unlink, missing_ok=True)
        settings = join_local_stack(settings)
        with closing(Store(settings)) as store:
            store.on_each(lambda keys: [("UNLINK", *keys.progress)])  # The new broker's offsets start again from 0.
        yield settings


@contextmanager
def consuming(settings: Settings, registry: CollectorRegistry) -> Iterator[None]:
    """Run a consumer in a thread. If it stops by itself, so does the process, with its error."""
    from consumers.consumer import EventConsumer  # Loads Numba, which `servers` alone does not need.

    tune_for_consuming()
    stop = threading.Event()
    consumer = EventConsumer(settings, registry, stop)

    def run(_stop: threading.Event) -> None:
        try:
            consumer.run()
        finally:
            consumer.ready.set()

    with _in_thread("consumer", run, stop):
        consumer.ready.wait()
        yield


@contextmanager
def _in_thread(name: str, work: Callable[[threading.Event], None], stop: threading.Event) -> Iterator[None]:
    """Run `work` until the block ends and sets `stop`. If it fails, the process stops with its error."""
    failures: list[Exception] = []

    def run() -> None:
        try:
            work(stop)
        except Exception as failure:
            failures.append(failure)
            if not stop.is_set():
                os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=run, name=name)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if failures:
            raise failures[0] from None


def _keep_running(redis: RedisServer, stop: threading.Event) -> None:
    """Start Redis again when it dies. It had synced every commit, so nothing is lost."""
    deaths: list[float] = []
    while not stop.wait(_WATCH_SECONDS):
        if redis.process.poll() is None:
            continue
        now = time.monotonic()
        deaths = [*(death for death in deaths if now - death < 60), now]
        if len(deaths) > _RESTARTS_A_MINUTE:
            raise StreamRecError(f"Redis stopped {len(deaths)} times in a minute. {redis.cause_of_exit()}")
        log.warning("Redis stopped, so we are starting it again. %s", redis.cause_of_exit())
        try:
            redis.start()
        except OSError as error:
            raise StreamRecError(f"Redis stopped, and cannot start again: {error}") from None


@contextmanager
def open_stack(settings: Settings, need: Need) -> Iterator[Settings]:
    """The settings of the stack in `settings.data_dir`. If none runs there, one runs for the block."""
    folder = settings.data_dir
    assert folder is not None
    if need == "read" and not (folder / "redis").is_dir():
        raise StreamRecError(f"{folder} holds no model. Start one: stream-rec up --data-dir {folder}")
    with ExitStack() as running:
        try:
            settings = running.enter_context(servers(settings, wait_seconds=0))
        except FolderInUse:
            settings = _join_when_started(settings, folder)
        else:
            if need == "learn":
                running.enter_context(consuming(settings, CollectorRegistry()))
        yield settings


def _join_when_started(settings: Settings, folder: Path) -> Settings:
    """A stack that is still starting has its lock, but no addresses or no model yet."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if (folder / STACK_FILE).exists():
            with closing(Store(join_local_stack(settings))) as store:
                if store.manifest():
                    break
        time.sleep(0.05)
    return join_local_stack(settings)


def _publish(path: Path, addresses: dict[str, object]) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(addresses))
    draft.replace(path)

"""The one write path: events, catalogue changes and erasures all go to the topic."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from stream_rec.config.settings import Settings
from stream_rec.errors import Unavailable
from stream_rec.kafka.publisher import Keyed, Publisher, pieces
from stream_rec.kafka.topics import Partition, Topics, blame_open_transaction
from stream_rec.store.connection import Store

WAIT_SECONDS = 30.0
_DIAGNOSIS_SECONDS = 1.0
_LOCAL_WINDOW_BYTES = 1024 * 1024
"""The embedded broker drops all but 5 MiB a partition, so we keep only this much ahead of the consumer."""


class Writer:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._topic = settings.topics[0]
        self._local = settings.data_dir is not None
        self._store = store
        self._publisher = Publisher(settings)
        self._room = threading.Condition()
        self._bytes_ahead = 0

    def write(self, messages: Sequence[Keyed], wait: bool = False) -> None:
        """Block until the broker has the messages or, with `wait`, until they are in Redis.

        The embedded broker keeps nothing on disk, so local mode always waits.
        """
        if not self._local:
            ends = self._publisher.send(self._topic, messages)
            if wait:
                self._wait_for(ends)
            return
        for piece, size in pieces(messages, _LOCAL_WINDOW_BYTES):
            with self._room_for(size):
                self._store.wait_for(self._publisher.send(self._topic, piece), WAIT_SECONDS)

    def close(self) -> None:
        self._publisher.close()

    def _wait_for(self, ends: dict[Partition, int]) -> None:
        started = time.monotonic()
        try:
            self._store.wait_for(ends, WAIT_SECONDS)
        except Unavailable:
            if time.monotonic() - started >= WAIT_SECONDS:  # Sooner, the fault is Redis's.
                with closing(Topics(self._store.settings, _DIAGNOSIS_SECONDS)) as topics:
                    blame_open_transaction(topics, ends)
            raise

    @contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        with self._room:
            if not self._room.wait_for(lambda: self._bytes_ahead < _LOCAL_WINDOW_BYTES, WAIT_SECONDS):
                raise Unavailable("The local consumer is too far behind to take more writes.")
            self._bytes_ahead += size
        try:
            yield
        finally:
            with self._room:
                self._bytes_ahead -= size
                self._room.notify_all()

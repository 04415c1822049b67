"""The one write path: events, catalogue changes and erasures all go to the topic."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from stream_rec.errors import Unavailable
from stream_rec.kafka.publisher import KeyedMessage, Publisher, chunks
from stream_rec.kafka.topics import Topics, blame_open_transaction
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.writing.window import Ends, SendWindow

WAIT_SECONDS = 30.0
_DIAGNOSIS_SECONDS = 1.0
_WINDOW_BYTES = 1024 * 1024


class Writer:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._topic = settings.topics[0]
        self._is_durable = settings.deployment.has_durable_topic
        self._store = store
        self._publisher = Publisher(settings)
        self._window = SendWindow(_WINDOW_BYTES, self._wait_for_room)

    def write(self, messages: Sequence[KeyedMessage], wait: bool = False) -> None:
        """Block until the broker has the messages or, with `wait`, until they are in Redis.

        The embedded broker keeps nothing on disk, so local mode always waits.
        """
        if self._is_durable:
            ends = self._publisher.send(self._topic, messages)
            if wait:
                self._wait_for(ends)
            return
        for chunk, size in chunks(messages, _WINDOW_BYTES):
            ends = self._window.send(size, partial(self._publisher.send, self._topic, chunk))
            self._store.wait_for(ends, WAIT_SECONDS)

    def close(self) -> None:
        self._publisher.close()

    def _wait_for(self, ends: Ends) -> None:
        started = time.monotonic()
        try:
            self._store.wait_for(ends, WAIT_SECONDS)
        except Unavailable:
            if time.monotonic() - started >= WAIT_SECONDS:  # An earlier failure came from Redis itself.
                with closing(Topics(self._store.settings, _DIAGNOSIS_SECONDS)) as topics:
                    blame_open_transaction(topics, ends)
            raise

    def _wait_for_room(self, ends: Ends) -> None:
        try:
            self._store.wait_for(ends, WAIT_SECONDS)
        except Unavailable:
            self._store.ping()
            raise Unavailable("The local consumer is too far behind to take more writes.") from None

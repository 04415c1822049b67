"""The service's HTTP connections. A client that is silent or slow never keeps another out."""

import asyncio
import resource
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stream_rec.contracts import limits

_CHECK_SECONDS = 2.0


def connection_limit() -> int:
    """Raise the limit on open files as far as is needed and allowed. Half is left for Redis, Kafka and new arrivals."""
    wanted = 2 * limits.CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return limits.CONNECTIONS
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2


def bounded_connections(limit: int) -> dict[str, Any]:
    """Arguments for `uvicorn.Config`. Its own limit is left to bound the requests whose clients have gone."""
    return {"http": partial(Connection, limit, OrderedDict()), "limit_concurrency": 2 * limit}


class Connection(HttpToolsProtocol):
    """Uvicorn's own would keep an endless header in memory, and wait for the rest of a request for ever."""

    def __init__(self, limit: int, last_progress: "OrderedDict[Connection, float]", **arguments: Any) -> None:
        """`last_progress` is shared by a server's connections: when each last opened, got a head, or was answered."""
        super().__init__(**arguments)
        self._limit = limit
        self._last_progress = last_progress
        self._head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._make_room()
        self._last_progress[self] = self.loop.time()
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._last_progress.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The address and headers are over the limit of {limits.HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._note_progress()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._note_progress()
        super().on_response_complete()

    def _note_progress(self) -> None:
        if self in self._last_progress:
            self._last_progress[self] = self.loop.time()
            self._last_progress.move_to_end(self)

    def _patience(self) -> float | None:
        """How long the client may take over its next step. None while it is waiting for us."""
        in_request = self.cycle is not None and not self.cycle.response_complete
        if self.transport.get_write_buffer_size() or (in_request and self.cycle.more_body):
            return limits.BODY_SECONDS + limits.HEAD_SECONDS  # Longer than the middleware's, which sends a 408.
        return None if in_request else limits.HEAD_SECONDS

    def _check_progress(self) -> None:
        patience = self._patience()
        if patience is not None and self.loop.time() - self._last_progress[self] > patience:
            self._drop()
        else:
            self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)

    def _make_room(self) -> None:
        """Over the limit, drop the connections that have kept us waiting longest."""
        while len(self.connections) > self._limit:
            slowest = next((other for other in self._last_progress if other._patience() is not None), None)
            if slowest is None:
                self.limit_concurrency = 0  # All wait for us, so uvicorn answers this one with 503.
                return
            slowest._drop()

    def _drop(self) -> None:
        self._timer.cancel()
        del self._last_progress[self]
        self.connections.discard(self)  # Now, since `connection_lost` may come after the next request.
        self.transport.abort()  # `close` would wait for a client that never reads.

"""What every request passes through: access, the limits on its body, and timing."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from http import HTTPMethod
from time import perf_counter

from fastapi import HTTPException, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_rec.contracts import limits
from stream_rec.errors import StreamRecError
from stream_rec.monitoring.metrics import ServiceMetrics
from stream_rec.service.access import Access
from stream_rec.service.refusals import refusal

DirectRoute = Callable[[Scope], Awaitable[Response]]
"""Answers a GET with none of FastAPI's machinery."""


class GateMiddleware:
    """Plain ASGI, since Starlette's `BaseHTTPMiddleware` costs more than a whole list does."""

    def __init__(
        self, app: ASGIApp, access: Access, metrics: ServiceMetrics, direct_routes: Mapping[str, DirectRoute]
    ) -> None:
        self._app = app
        self._access = access
        self._direct_routes = direct_routes
        self._histogram = cache(metrics.request_duration.labels)
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        status = 500
        body = bytearray()

        def send_and_note(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        direct_route = self._direct_routes.get(scope["path"]) if scope["method"] == "GET" else None
        try:
            headers = dict(scope["headers"])
            self._access.admit(scope, headers)
            if b"content-length" in headers or b"transfer-encoding" in headers:
                await self._read_body(Request(scope, receive), body)
                receive = _with_buffered_body(body, receive)
            answer = await direct_route(scope) if direct_route else self._app
            await answer(scope, receive, send_and_note)
        except (HTTPException, RequestValidationError, StreamRecError) as error:
            await refusal(error, "query" if direct_route else "body")(scope, receive, send_and_note)
        except ClientDisconnect:
            status = 400
        finally:
            self._held_bytes -= len(body)
            route = scope["path"] if direct_route else getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            self._histogram(route, method, status).observe(perf_counter() - started)

    async def _read_body(self, request: Request, body: bytearray) -> None:
        """Bytes count as they arrive, so a length that is declared and never sent takes nothing from others."""
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise _too_large()
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                async for chunk in request.stream():
                    if len(body) + len(chunk) > limits.BODY_BYTES:
                        raise _too_large()
                    if self._held_bytes + len(chunk) > limits.BODY_BYTES_AT_ONCE:
                        raise HTTPException(503, "Too many large requests at once.", {"Retry-After": "1"})
                    body += chunk
                    self._held_bytes += len(chunk)
        except TimeoutError:
            raise HTTPException(408, f"The body took over {limits.BODY_SECONDS:g} seconds to arrive.") from None


def _with_buffered_body(body: bytearray, receive: Receive) -> Receive:
    unread = [body]

    async def receive_again() -> Message:
        return {"type": "http.request", "body": bytes(unread.pop())} if unread else await receive()

    return receive_again


def _too_large() -> HTTPException:
    return HTTPException(413, f"The body is over the limit of {limits.BODY_BYTES:,} bytes.")

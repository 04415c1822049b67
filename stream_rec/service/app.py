"""The query service as an ASGI application."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry

from stream_rec.errors import StreamRecError
from stream_rec.monitoring.metrics import ServiceMetrics, new_registry
from stream_rec.service import lists, mapped_writes, probes, queries, writes
from stream_rec.service.access import KEY_SCHEMES, Access
from stream_rec.service.backend import Backend
from stream_rec.service.dashboard import routes as dashboard
from stream_rec.service.gate import GateMiddleware
from stream_rec.service.refusals import refuse
from stream_rec.settings import Settings

log = logging.getLogger(__name__)


def create_app(
    settings: Settings,
    registry: CollectorRegistry | None = None,
    stop: Callable[[Exception], None] = log.error,
    on_load: Callable[[], None] = lambda: None,
) -> FastAPI:
    """Given a `registry`, /metrics shows that one. `stop` is told if the stored model can no longer be followed."""
    access, backend = Access(settings), Backend(settings, on_load)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        with closing(backend):
            following = asyncio.create_task(backend.follow(stop))
            yield
            following.cancel()

    app = FastAPIOffline(
        title="stream-rec",
        version=version("stream-rec"),
        redoc_url=None,
        separate_input_output_schemas=False,
        lifespan=lifespan,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={RequestValidationError: refuse, StreamRecError: refuse},
    )
    app.state.backend = backend
    app.state.registry = registry or new_registry(backend.store)
    for router in (lists.router, queries.router, mapped_writes.router, writes.router):
        app.include_router(router, dependencies=KEY_SCHEMES if access.has_keys else None)
    app.include_router(probes.router)
    app.include_router(dashboard.router)
    direct = {f"/v1/{route.name}": partial(route.answer_get, backend) for route in lists.ROUTES}
    app.add_middleware(GateMiddleware, access, ServiceMetrics(app.state.registry), direct)
    return app

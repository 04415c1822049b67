"""The routes for orchestrators and Prometheus. They need no key."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_rec.errors import Unavailable
from stream_rec.service.backend import BackendDep

router = APIRouter(tags=["Probes"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Answers as long as the process runs."""
    return {"status": "alive"}


@router.get("/readyz")
async def ready(backend: BackendDep) -> dict[str, str]:
    """503 until the model is loaded, and while Redis is away. Queries need no broker, so that does not count."""
    await backend.monitoring.run(backend.store.ping)
    if not backend.ready:
        raise Unavailable("The model is not loaded yet. If that lasts, the log says why.")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

"""Running the query service."""

import logging
import socket
from contextlib import closing, suppress

import uvicorn
from prometheus_client import CollectorRegistry

from stream_rec.errors import StreamRecError
from stream_rec.runtime import freeze_loaded_objects
from stream_rec.service.access import Access
from stream_rec.service.connections import bounded_connections, connection_limit
from stream_rec.settings import Settings
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 10


def run(settings: Settings, registry: CollectorRegistry | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C, or until the stored model is one that we cannot serve."""
    Access(settings)
    _check_store(settings)
    with listen(settings) as listener:
        from stream_rec.service.app import create_app  # Loads Numba, which a refused start need not wait for.

        failures: list[Exception] = []

        def stop(failure: Exception) -> None:
            failures.append(failure)
            server.should_exit = True

        config = uvicorn.Config(
            create_app(settings, registry, stop, freeze_loaded_objects),
            ws="none",
            log_config=None,
            access_log=False,  # URLs hold users' ids.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            **bounded_connections(connection_limit()),
        )
        server = uvicorn.Server(config)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        access = (
            "with API keys" if settings.admin_keys or settings.read_keys else "with no API keys, to this machine only"
        )
        log.info("Serving at http://%s:%d %s", host, listener.getsockname()[1], access)
        with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has stopped.
            server.run([listener])
    if failures:
        raise failures[0]


def _check_store(settings: Settings) -> None:
    with closing(Store(settings)) as store:
        store.check_server()
        if manifest := store.manifest():
            manifest.check_dimensions(settings)


def listen(settings: Settings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise StreamRecError(
            f"Cannot listen on {settings.host}:{settings.port} ({cause}). Choose another --port or --host."
        ) from None

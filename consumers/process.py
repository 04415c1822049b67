"""A consumer as a process of its own: its metrics port and its signals."""

import logging
import signal
import threading

from prometheus_client import start_http_server

from consumers.consumer import EventConsumer
from stream_rec.errors import StreamRecError
from stream_rec.monitoring.metrics import new_registry
from stream_rec.runtime import tune_for_consuming
from stream_rec.settings import Settings
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Block until SIGTERM or SIGINT, then commit the batch in hand and leave the group."""
    stop = threading.Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: stop.set())
    registry = new_registry(Store(settings))
    try:
        server, _ = start_http_server(settings.metrics_port, settings.metrics_host, registry)
    except OSError as error:
        raise StreamRecError(
            f"Cannot serve metrics on {settings.metrics_host}:{settings.metrics_port} ({error.strerror}). "
            "Give each consumer on a machine its own --metrics-port."
        ) from None
    consumer = EventConsumer(settings, registry, stop)
    log.info(
        "Consuming %s. Metrics: http://%s:%d/metrics",
        ", ".join(settings.consumed_topics),
        settings.metrics_host,
        server.server_port,
    )
    tune_for_consuming()
    consumer.run()
    log.info("Stopped.")

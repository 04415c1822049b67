"""The whole local stack, query service included, for `up` and `demo`."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from prometheus_client import CollectorRegistry

from stream_rec.local.stack import consuming, servers
from stream_rec.monitoring.metrics import new_registry
from stream_rec.service import server
from stream_rec.service.access import Access
from stream_rec.settings import Settings
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)

_LOCK_SECONDS = 5
"""A command that found no stack may be running one of its own for a moment."""


@contextmanager
def learning(settings: Settings) -> Iterator[tuple[Settings, CollectorRegistry]]:
    """Run all but the service. Yields the arguments of `server.run`, so that its /metrics shows the consumer too."""
    # Check the API keys and the port now, before the slow start.
    Access(settings)
    server.listen(settings).close()
    with servers(settings, _LOCK_SECONDS) as local, closing(Store(local)) as store:
        registry = new_registry(store)
        log.info("Starting, with the data in %s. Only a first start is slow, as it compiles the model.", local.data_dir)
        with consuming(local, registry):
            yield local, registry

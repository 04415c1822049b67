from contextlib import closing
from itertools import islice

import httpx
import pytest

from stream_rec.kafka.publisher import Publisher
from stream_rec.store.connection import Store
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import changed, consumer_group


@pytest.mark.parametrize("keyed", [True, False], ids=["keyed", "no key"])
def test_four_consumers_count_exactly(servers, keyed):
    settings = servers.new_model(batch_size=7_000)
    # By default the client sticks to one partition for a while when there is no key.
    settings = changed(settings, kafka_options=settings.kafka_options | {"sticky.partitioning.linger.ms": 0})
    stream = [(key if keyed else None, value) for key, value in islice(messages(0), 20_000)]
    with consumer_group(settings, 4, partitions=4) as group:
        pages = [consumer.metrics for consumer in group]
        with closing(Publisher(settings)) as publisher:
            ends = {}
            for start in range(0, len(stream), 1_000):
                ends |= publisher.send(settings.topics[0], stream[start : start + 1_000])
        Store(settings).wait_for(ends, 180)
        assert all('outcome="learned"' in httpx.get(page).text for page in pages)
    audit(settings, [value for _, value in stream])

"""An operator widens a topic, or deletes it and creates it again."""

import signal
from contextlib import closing

import pytest

from tests.faults.audit import audit, audit_topic, await_caught_up, await_learned, await_progress
from tests.faults.traffic import Traffic, messages, produce
from tests.harness import consuming, eventually, running
from tests.service.serving import serving

BOTH_PROTOCOLS = pytest.mark.parametrize("options", [{}, {"group.protocol": "consumer"}], ids=["classic", "KIP-848"])


@BOTH_PROTOCOLS
def test_partitions_are_added_under_traffic_and_users_move_to_them(servers, kafka, options):
    settings = servers.new_model(partitions=2, kafka_options=options)
    with running("consume", settings=settings), running("consume", settings=settings):
        with closing(Traffic(settings, seed=0)) as traffic:
            await_progress(settings, partitions=2)
            kafka.add_partitions(settings.topics[0], total=5)
            await_progress(settings, partitions=5)
        await_caught_up(settings)
    assert audit_topic(settings, traffic) > 0


@pytest.fixture
def strict_servers(own_kafka):
    """No client can bring a deleted topic back before the test does."""
    return own_kafka(properties={"auto.create.topics.enable": "false"})


def recreate(servers, settings):
    servers.cluster.delete_topic(settings.topics[0])
    servers.cluster.create_topic(settings.topics[0], 4)


def test_a_recreated_topic_with_a_longer_log_is_read_from_its_start(strict_servers):
    """Every stored offset is valid in the new log, so the broker reports no error."""
    settings, stream = strict_servers.new_model(), messages(0, careless=False)
    with consuming(settings):
        values = produce(settings, stream, 200)
        await_learned(settings, len(values))

    recreate(strict_servers, settings)
    values += produce(settings, stream, 600)
    with running("consume", settings=settings) as consumer:
        await_learned(settings, len(values))
        audit(settings, values)

        # Frozen, it never sees the topic missing or short.
        consumer.send_signal(signal.SIGSTOP)
        try:
            recreate(strict_servers, settings)
            values += produce(settings, stream, 1_800)
        finally:
            consumer.send_signal(signal.SIGCONT)
        await_learned(settings, len(values))
        audit(settings, values)

        recreate(strict_servers, settings)
        values += produce(settings, stream, 5_400)
        await_learned(settings, len(values))
    audit(settings, values)


def test_the_service_writes_to_a_recreated_topic(strict_servers):
    settings = strict_servers.new_model()
    with consuming(settings), serving(settings) as api:
        api.act("ana", "click", "tea", "cup", "pot")
        recreate(strict_servers, settings)
        event = {"user_id": "ana", "item_id": "kettle", "type": "click", "event_id": "so that a retry is safe"}
        eventually(lambda: api.http.post("/v1/events", json=event).is_success, 60)
        await_learned(settings, 4)
        api.act("ana", "click", "tray")
        assert api.get("status")["events_learned"] == 5

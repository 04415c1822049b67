"""What can be checked of tests/containers.py with no Docker engine."""

from tests.containers import kafka_variables
from tests.deploy.image_kafka import image_kafka
from tests.faults.audit import await_learned
from tests.harness import Servers, consuming, send


def test_a_broker_with_the_test_containers_variables_carries_events(needs_apache_kafka, servers, tmp_path):
    with image_kafka(tmp_path / "kafka", kafka_variables(50_000), published_port=50_000) as kafka:
        settings = Servers(kafka.host_address, servers.redis).new_model()
        with consuming(settings):
            send(settings, [{"user_id": "ana", "item_id": "tent", "rating": 4}], wait=False)
            await_learned(settings, 1)

"""Kafka and Redis in containers, for a machine with Docker and no Java. Images and settings are Compose's."""

from contextlib import closing, contextmanager
from pathlib import Path

import yaml

from tests.apache_kafka import STARTED, reserve_port

_SERVICES = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())["services"]


def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=3)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def kafka_variables(host_port):
    return {name: str(value) for name, value in _SERVICES["kafka"]["environment"].items()} | {
        "KAFKA_ADVERTISED_LISTENERS": f"NETWORK://localhost:19092,HOST://127.0.0.1:{host_port}",
        "KAFKA_LOG_RETENTION_HOURS": "720",
        "KAFKA_AUTO_CREATE_TOPICS_ENABLE": "true",
    }


@contextmanager
def containers():
    """Yields Kafka's address and Redis's URL."""
    from testcontainers.community.redis import RedisContainer
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # Not testcontainers' KafkaContainer, which calls scripts that only Confluent's images have.
    port = reserve_port()
    kafka = DockerContainer(_SERVICES["kafka"]["image"]).with_envs(**kafka_variables(port)).with_bind_ports(9092, port)
    with kafka.waiting_for(LogMessageWaitStrategy(STARTED)), RedisContainer(_SERVICES["redis"]["image"]) as redis:
        yield f"127.0.0.1:{port}", f"redis://{redis.get_container_host_ip()}:{redis.get_exposed_port(6379)}"

"""The `apache/kafka` image's server and topic tool, run from the same jars with no container."""

import shlex
from contextlib import contextmanager
from typing import NamedTuple

from tests.apache_kafka import Node, java, reserve_port


class ImageKafka(NamedTuple):
    network_address: str
    """What other containers would use."""
    host_address: str

    def run_here(self, script):
        """The shell script, with the address and the tool's path that it needs outside a container."""
        tool = shlex.join(java("org.apache.kafka.tools.TopicCommand"))
        return script.replace("kafka:19092", self.network_address).replace("/opt/kafka/bin/kafka-topics.sh", tool)


@contextmanager
def image_kafka(folder, variables, published_port=9092):
    """Only the log's folder and the addresses change: each of those moves to a free port on loopback."""
    network, host, controller = (f"127.0.0.1:{reserve_port()}" for _ in range(3))
    moves = {
        "://:19092": f"://{network}",
        "://kafka:19092": f"://{network}",
        "://localhost:19092": f"://{network}",
        "://:9092": f"://{host}",
        f"://127.0.0.1:{published_port}": f"://{host}",
        "localhost:9093": controller,
    }
    for old, new in moves.items():
        variables = {name: value.replace(old, new) for name, value in variables.items()}
    assert all("://127.0.0.1:" in listener for listener in variables["KAFKA_LISTENERS"].split(","))
    node = Node(folder)
    node.set_up_as_image(variables)
    node.start()
    try:
        node.wait_until_started()
        yield ImageKafka(network, host)
    finally:
        node.kill()

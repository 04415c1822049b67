"""Apache Kafka in KRaft mode, as Java processes on loopback. Maven fetches the jars on first use."""

import functools
import hashlib
import logging
import os
import random
import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec
from filelock import FileLock

POM = Path(__file__).parent / "kafka" / "pom.xml"
CACHE = Path(__file__).parents[1] / ".tools" / "kafka"
CLUSTER_ID = "dGVzdHMtb2YtYS1icm9rZQ"
STARTED = "Kafka Server started"
QUICK_START = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
"""Gives up the JVM's top speed, so benchmarks pass their own."""

_LOGGING = ("-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.common=warn")
_PATIENCE_SECONDS = 180
_quiet = logging.getLogger(__name__)
_quiet.setLevel(logging.CRITICAL)


def embedded_is_forced():
    return os.environ.get("TEST_BROKER") == "embedded"


def why_not():
    """Why Apache Kafka is not to be run here, or None if it is. In CI, its absence is an error."""
    if embedded_is_forced():
        return "TEST_BROKER=embedded turns Apache Kafka off"
    if shutil.which("mvn") and _jdk_version() >= 17:
        return None
    reason = "Apache Kafka needs JDK 17 or later and Maven on PATH"
    if os.environ.get("CI"):
        raise RuntimeError(reason)
    return reason


@functools.cache
def _jdk_version():
    """0 if there is none. A bare runtime will not do, as the test producer is run from source."""
    if not (shutil.which("java") and shutil.which("javac")):
        return 0
    found = re.search(r"javac (\d+)", subprocess.run(["javac", "-version"], capture_output=True, text=True).stdout)
    return int(found[1]) if found else 0


@functools.cache
def classpath():
    jars = CACHE / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if not jars.exists():
            partial = jars.with_suffix(".partial")
            _run(["mvn", "-B", "-q", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"])
            partial.rename(jars)
    return str(jars / "*")


def java(main, *arguments, options=QUICK_START):
    """The command that runs a class, or a `.java` source file, with Kafka's jars."""
    return ["java", *options, *_LOGGING, "-cp", classpath(), str(main), *map(str, arguments)]


def _run(command, variables=None):
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}")


def reserve_port():
    """A free port below the ephemeral range, so that no outgoing connection takes it while its broker is down."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Node:
    """One server process, with its settings, data and `server.log` in `folder`."""

    def __init__(self, folder, java_options=QUICK_START):
        self.folder, self._java_options = Path(folder), java_options
        self.process = None
        self.folder.mkdir(parents=True)
        self.data = self.folder / "data"
        self._config = self.folder / "server.properties"

    def set_up(self, properties):
        properties = properties | {"log.dirs": self.data}
        self._config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        _run(java("kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", self._config))

    def set_up_as_image(self, variables):
        """With the class by which the `apache/kafka` image turns its variables into settings and formats the log."""
        variables = variables | {"KAFKA_LOG_DIRS": str(self.data), "PATH": os.environ["PATH"]}
        nothing = self.folder / "absent"
        _run(
            java("kafka.docker.KafkaDockerWrapper", "setup", "-D", nothing, "-M", nothing, "-F", self.folder), variables
        )

    def start(self):
        """Does not wait."""
        with (self.folder / "server.log").open("w") as log:
            command = java("kafka.Kafka", self._config, options=self._java_options)
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_started(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while STARTED not in (log := (self.folder / "server.log").read_text()):
            if not self.running or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start in {self.folder}:\n{log[-4000:]}")
            time.sleep(0.05)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def stop(self):
        """A controlled shutdown, which first hands over the partitions that it leads."""
        self.process.terminate()
        self.process.wait(_PATIENCE_SECONDS)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class ApacheKafka:
    """A running cluster. Nodes are numbered from 1, and each is a broker and a controller. Close it when done.

    `properties` override any server setting. `address` and `admin` need no sign-in and have every right. Given `users`,
    as names and passwords, `sasl_address` takes SASL/PLAIN and grants only what ACLs allow.
    """

    def __init__(self, folder, nodes=1, properties=None, users=None, java_options=QUICK_START):
        listeners = ["PLAINTEXT", "CONTROLLER", *(["SASL_PLAINTEXT"] if users else [])]
        self._addresses = {
            number: {name: f"127.0.0.1:{reserve_port()}" for name in listeners} for number in range(1, nodes + 1)
        }
        self.address = self._bootstrap("PLAINTEXT")
        self.sasl_address = self._bootstrap("SASL_PLAINTEXT") if users else None
        extra = (_sasl_and_acls(users) if users else {}) | (properties or {})
        self.nodes = {number: Node(Path(folder) / f"kafka-{number}", java_options) for number in self._addresses}
        for number, node in self.nodes.items():
            node.set_up(self._properties(number) | extra)
        self.admin = None
        try:
            self.start(*self.nodes)
        except BaseException:
            self.close()
            raise

    def start(self, *numbers):
        """Start stopped nodes, by default all of them, and wait until they serve."""
        nodes = [self.nodes[number] for number in numbers] or [node for node in self.nodes.values() if not node.running]
        for node in nodes:
            node.start()
        for node in nodes:
            node.wait_until_started()
        self.admin = AdminClient({"bootstrap.servers": self.address, "logger": _quiet})

    def stop(self, number=1):
        self.nodes[number].stop()

    def kill(self, number=1):
        self.nodes[number].kill()

    def close(self):
        self.admin = None
        for node in self.nodes.values():
            node.kill()
            shutil.rmtree(node.data, ignore_errors=True)

    def create_topic(self, topic, partitions=4, config=None, replicas=None):
        """By default with a replica on every node. Returns once each partition has a leader."""
        new = NewTopic(topic, partitions, replicas or len(self.nodes), config=config or {})
        self.admin.create_topics([new])[topic].result(_PATIENCE_SECONDS)
        self._wait_for_leaders(topic, partitions)

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result(_PATIENCE_SECONDS)
        self._wait_for_leaders(topic, total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(_PATIENCE_SECONDS)
        self._wait(lambda: not self.partitions(topic))

    def partitions(self, topic):
        """Each partition's leader and replicas, by number. Asking never creates the topic."""
        found = self.admin.list_topics(timeout=10).topics.get(topic)
        return found.partitions if found else {}

    def high_watermark(self, topic, partition):
        """The offset after the last replicated message, open transactions included."""
        asked = {TopicPartition(topic, partition): OffsetSpec.latest()}
        (answer,) = self.admin.list_offsets(asked, isolation_level=IsolationLevel.READ_UNCOMMITTED).values()
        return answer.result(_PATIENCE_SECONDS).offset

    def group_of(self, topic):
        """The description of the consumer group that has been assigned partitions of this topic, if any has."""
        names = [group.group_id for group in self.admin.list_consumer_groups().result(_PATIENCE_SECONDS).valid]
        for answer in self.admin.describe_consumer_groups(names).values() if names else ():
            group = answer.result(_PATIENCE_SECONDS)
            if any(one.topic == topic for member in group.members for one in member.assignment.topic_partitions):
                return group
        return None

    def wait_until_in_sync(self):
        """Until every replica has caught up, which is when an operator restarts the next node."""

        def in_sync():
            topics = self.admin.list_topics(timeout=10).topics.values()
            return all(set(one.isrs) == set(one.replicas) for topic in topics for one in topic.partitions.values())

        self._wait(in_sync)

    def _wait_for_leaders(self, topic, partitions):
        """A broker names a leader a moment before that leader serves the partition, so each is asked for its end."""
        self._wait(lambda: sum(found.leader > 0 for found in self.partitions(topic).values()) == partitions)
        self._wait(lambda: all(self.high_watermark(topic, number) >= 0 for number in range(partitions)))

    def _wait(self, check):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                if check():
                    return
            time.sleep(0.02)
        raise TimeoutError(f"Kafka at {self.address} never reached the awaited state")

    def _bootstrap(self, listener):
        return ",".join(addresses[listener] for addresses in self._addresses.values())

    def _properties(self, number):
        replicas = len(self._addresses)
        voters = (f"{voter}@{addresses['CONTROLLER']}" for voter, addresses in self._addresses.items())
        return {
            "node.id": number,
            "process.roles": "broker,controller",
            "listeners": ",".join(f"{name}://{address}" for name, address in self._addresses[number].items()),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "num.partitions": 4,
            "default.replication.factor": replicas,
            "min.insync.replicas": min(replicas, 2),
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(replicas, 2),
            # The rest only saves time and memory.
            "broker.session.timeout.ms": 4_000,  # A restarted node waits for its old session to end.
            "broker.heartbeat.interval.ms": 500,
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.num.partitions": 3,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1_000,
            "group.consumer.min.heartbeat.interval.ms": 500,
            "group.consumer.heartbeat.interval.ms": 500,
            "group.consumer.min.session.timeout.ms": 6_000,
            "group.consumer.session.timeout.ms": 6_000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
        }


def _sasl_and_acls(users):
    passwords = " ".join(f'user_{name}="{password}"' for name, password in users.items())
    return {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {passwords};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }

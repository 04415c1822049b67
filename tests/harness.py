"""Real servers and real processes, for tests and benchmarks."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client import CollectorRegistry
from pydantic import SecretStr

from stream_rec.kafka.publisher import Publisher
from stream_rec.local.broker import Broker
from stream_rec.local.redis_server import RedisServer
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from tests.apache_kafka import ApacheKafka, embedded_is_forced, why_not
from tests.containers import containers, docker_answers

# The embedded broker takes a second less than a session for each rebalance.
SHORT_SESSIONS = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}


class Servers:
    """Addresses, with the embedded `broker` or the Apache Kafka `cluster` if this process started one."""

    def __init__(self, kafka, redis, broker=None, cluster=None):
        self.kafka, self.redis, self.broker, self.cluster = kafka, redis, broker, cluster

    def create_topic(self, topic, partitions):
        if own := self.broker or self.cluster:
            own.create_topic(topic, partitions)
        else:
            admin = AdminClient({"bootstrap.servers": self.kafka})
            admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result(30)

    def take_broker_away(self):
        """Apache Kafka is killed. The embedded broker, which would lose its log, only drops every connection."""
        if self.cluster:
            self.cluster.kill()
        else:
            self.broker.control("broker_set_down", 1)

    def bring_broker_back(self):
        if self.cluster:
            self.cluster.start()
        else:
            self.broker.control("broker_set_up", 1)

    def new_model(self, partitions=4, **given):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.create_topic(name, partitions)
        self.create_topic(f"{name}.dead", 1)
        usual = {"topics": [name], "dead_letter_topic": f"{name}.dead", "group": name, "key_prefix": name}
        usual |= {"kafka_options": SHORT_SESSIONS if self.broker else {}, "metrics_port": 0}
        return Settings(kafka=self.kafka, redis=self.redis, **usual | given)


@contextmanager
def embedded_servers(folder, redis_options=("--appendonly", "no")):
    with closing(RedisServer(folder, redis_options)) as redis, closing(Broker()) as broker:
        yield Servers(broker.address, redis.url, broker)


@contextmanager
def own_broker(folder, redis_url, **kafka_options):
    """This Redis, with a new Apache Kafka where that can run and otherwise a new embedded broker."""
    if why_not():
        with closing(Broker()) as broker:
            yield Servers(broker.address, redis_url, broker)
    else:
        with closing(ApacheKafka(folder, **kafka_options)) as cluster:
            yield Servers(cluster.address, redis_url, cluster=cluster)


@contextmanager
def local_servers(folder, redis_options=("--appendonly", "no"), **kafka_options):
    with (
        closing(RedisServer(folder, redis_options)) as redis,
        own_broker(folder, redis.url, **kafka_options) as servers,
    ):
        yield servers


@contextmanager
def shared_servers(folder):
    """Apache Kafka from its jars, or else in a container, or else the embedded broker."""
    if why_not() and not embedded_is_forced() and docker_answers():
        with containers() as addresses:
            yield Servers(*addresses)
    else:
        with local_servers(folder) as servers:
            yield servers


@contextmanager
def consuming(settings):
    """A consumer in a thread. Yields its metrics registry, and raises its error, if any, at the end."""
    from concurrent.futures import ThreadPoolExecutor

    from consumers.consumer import EventConsumer

    registry, stop = CollectorRegistry(), threading.Event()
    consumer = EventConsumer(settings, registry, stop)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(consumer.run)
        try:
            eventually(lambda: consumer.ready.is_set() or running.done())
            yield registry
        finally:
            stop.set()
            running.result()


def changed(settings, **changes):
    return Settings(**{name: getattr(settings, name) for name in settings.model_fields_set} | changes)


def environment(settings=None):
    """The variables that give a process these settings."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_REC_")}
    for name in settings.model_fields_set if settings else ():
        value = getattr(settings, name)
        text = json.dumps(value, default=_reveal) if isinstance(value, dict | list | tuple) else _reveal(value)
        variables[f"STREAM_REC_{name.upper()}"] = text
    return variables


def _reveal(value):
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return value.model_dump(exclude_unset=True) if hasattr(value, "model_dump") else "" if value is None else str(value)


def start(*arguments, settings=None, module="stream_rec", **options):
    """Start `stream-rec` as a process."""
    command = [sys.executable, "-X", "faulthandler", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, env=environment(settings), text=True, **options)


@contextmanager
def running(*arguments, settings=None, **options):
    with start(*arguments, settings=settings, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def run(*arguments, settings=None, timeout=300):
    """Run `stream-rec` to its end."""
    with running(*arguments, settings=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(arguments, process.returncode, *output)


@contextmanager
def ready(process, port):
    """A client of the service in this process, once that answers."""
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        eventually(answers, 300)
        yield client


@contextmanager
def consumer_group(settings, count, partitions):
    """Consumer processes, once each has its share of the partitions. Each has the address of its `metrics`."""
    with ExitStack() as stack:
        started = [
            stack.enter_context(running("consume", settings=settings, stderr=subprocess.PIPE)) for _ in range(count)
        ]
        pages = [re.search(r"http://\S+", process.stderr.readline())[0] for process in started]
        share = partitions // count
        eventually(lambda: all(httpx.get(page).text.count("stream_rec_lag_events{") == share for page in pages))
        for process, page in zip(started, pages, strict=True):
            process.metrics = page
        yield started


def send(settings, messages, wait=True, at_once=None):
    """Produce dicts, keyed by their user, or raw bytes. By default, return once they are in Redis."""
    keyed = [
        (None, message) if isinstance(message, bytes) else (_key(message).encode(), json.dumps(message).encode())
        for message in messages
    ]
    ends, at_once = {}, at_once or len(keyed) or 1
    with closing(Publisher(settings)) as publisher, closing(Store(settings)) as store:
        for start in range(0, len(keyed), at_once):
            ends |= publisher.send(settings.topics[0], keyed[start : start + at_once])
            if wait:
                store.wait_for(ends, 180)
    return ends


def _key(message):
    named = message.get("user") or message.get("item") or message
    return str(next(named[field] for field in ("user_id", "id", "item_id") if field in named))


def eventually(check, seconds=180):
    """Return the first true result. The limit only ends a hang: it leaves room for Numba to compile."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

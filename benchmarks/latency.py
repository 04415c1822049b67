"""Time from producing an event to a changed answer, at 5,000 events a second, beside a bare relay.

Ours: a user clicks the first item of their list, and we ask over HTTP until it is gone. The relay consumes each
message and SETs it, and we GET until it is there.
"""

import argparse
import http.client
import json
import multiprocessing
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import redis
from confluent_kafka import Consumer, Producer

from benchmarks.streams import BROKER, as_messages, consumers, durable_model, movielens
from stream_rec.kafka.clients import consumer_config, producer_config
from tests.apache_kafka import why_not
from tests.harness import free_port, ready, running

RATE = 5_000
_WARM_SECONDS = 20
"""A new broker's JVM is still compiling at first."""
_ASK_EVERY = 0.0002
# Kafka answers a waiting fetch when a message comes, and the embedded broker only when the wait ends.
_OPTIONS = {"linger.ms": 0} | ({"fetch.wait.max.ms": 1} if why_not() else {})


def send_steadily(settings, messages):
    producer, start = Producer(producer_config(settings) | {"linger.ms": 5}), time.perf_counter()
    for number, (key, value) in enumerate(messages):
        if (early := start + number / RATE - time.perf_counter()) > 0:
            time.sleep(early + 0.001)
            producer.poll(0)
        producer.produce(settings.topics[0], value, key)


def relay(settings):
    consumer, client = Consumer(consumer_config(settings) | {"auto.offset.reset": "earliest"}), _redis(settings)
    consumer.subscribe(settings.topics)
    while True:
        message = consumer.poll()
        if not message.error():
            client.set(message.key(), message.value())


def _redis(settings):
    return redis.Redis.from_url(settings.redis.get_secret_value())


@contextmanager
def beside(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def probe(settings, messages, seconds, next_event, changed):
    """Milliseconds for each probe event."""
    producer, times = Producer(producer_config(settings)), []
    with beside(send_steadily, settings, messages):
        begun = time.perf_counter()
        while (now := time.perf_counter() - begun) < _WARM_SECONDS + seconds:
            event = next_event(f"probe-{len(times) // 20}")
            value, start = json.dumps(event).encode(), time.perf_counter()
            producer.produce(settings.topics[0], value, event["user_id"])
            while not changed(event, value):
                time.sleep(_ASK_EVERY)
            times.append((time.perf_counter() - start) * 1000 if now > _WARM_SECONDS else np.nan)
            producer.poll(0)
            time.sleep(np.random.default_rng(len(times)).uniform(0, 0.01))
    return np.array(times)


def ours(messages, seconds):
    port = free_port()
    with (
        durable_model(4, kafka_options=_OPTIONS) as settings,
        consumers(settings),
        running("serve", "--port", port, settings=settings, stderr=subprocess.DEVNULL) as service,
        ready(service, port),
    ):
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def listed(user):
            connection.request("GET", f"/v1/recommendations?user_id={user}")
            return [item["item_id"] for item in json.load(connection.getresponse())["items"]]

        def click(user):
            while not (items := listed(user)):
                time.sleep(0.1)
            return {"user_id": user, "item_id": items[0], "type": "click"}

        def gone(event, _value):
            # Other traffic can push an item out of the list too, so we ask for that item alone.
            body = json.dumps({"user_id": event["user_id"], "candidates": [event["item_id"]]})
            connection.request("POST", "/v1/recommendations", body)
            return not json.load(connection.getresponse())["items"]

        return probe(settings, messages, seconds, click, gone)


def bare(messages, seconds):
    with durable_model(4, kafka_options=_OPTIONS) as settings, beside(relay, settings):
        client = _redis(settings)
        return probe(
            settings,
            messages,
            seconds,
            lambda user: {"user_id": user, "at": time.time()},
            lambda event, value: client.get(event["user_id"]) == value,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    messages = as_messages(movielens().head(RATE * (seconds + 2 * _WARM_SECONDS)))
    results = {"Bare relay": bare(messages, seconds), "stream-rec": ours(messages, seconds)}
    floor = np.nanpercentile(results["Bare relay"], 99)
    print(f"On {BROKER}.\n")
    print("| | Probes | Median ms | p99 ms | p99 over the relay's |\n|---|--:|--:|--:|--:|")
    for name, times in results.items():
        median, p99 = np.nanpercentile(times, [50, 99])
        print(f"| {name} | {np.isfinite(times).sum():,} | {median:.1f} | {p99:.1f} | {p99 / floor:.1f} |")


if __name__ == "__main__":
    main()

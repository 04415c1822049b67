"""Seeded traffic from careless producers: mixed partitioners, missing keys, repeats and broken messages."""

import json
import random
import socket
import struct
import threading
from contextlib import closing
from itertools import count, islice

from confluent_kafka import Producer

from stream_rec.kafka.clients import producer_config
from stream_rec.kafka.publisher import Publisher

USERS, ITEMS = 600, 300


def messages(seed, careless=True):
    """Endless (key, value) pairs. Every event has a time of its own, so each user's last rating is beyond doubt."""
    chance = random.Random(seed)
    for number in count():
        user = f"user-{int(USERS * chance.random() ** 2)}"
        event = {"user_id": user, "item_id": f"item-{int(ITEMS * chance.random() ** 2)}", "timestamp": 1.7e9 + number}
        event |= {"rating": chance.randint(1, 5)} if chance.random() < 0.5 else {"type": "click"}
        repeats = 1
        if careless and chance.random() < 0.1:
            event["event_id"], repeats = f"{seed}-{number}", chance.choice((1, 2, 3))
        value = json.dumps(event).encode()
        if careless and chance.random() < 0.005:
            value = value[:-3]
        for _ in range(repeats):
            yield None if careless and chance.random() < 0.03 else user.encode(), value


def produce(settings, stream, count):
    """Send the stream's next messages, and return their values."""
    some = list(islice(stream, count))
    with closing(Publisher(settings)) as publisher:
        publisher.send(settings.topics[0], some)
    return [value for _, value in some]


class Traffic:
    """Sends in the background, at about `rate` a second, until closed."""

    def __init__(self, settings, seed, rate=400):
        config = producer_config(settings) | {"linger.ms": 100}
        self._producers = [Producer(config), Producer(config | {"partitioner": "consistent_random"})]
        self._topic, self._messages, self._rate = settings.topics[0], messages(seed), rate
        self.sent, self.acknowledged = [], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        assert not any(producer.flush(60) for producer in self._producers)

    def _send(self):
        while not self._stop.wait(0.02):
            for place in range(self._rate // 50):
                key, value = next(self._messages)
                self._producers[place == 0].produce(self._topic, value, key, on_delivery=self._note)
                self.sent.append(value)
            for producer in self._producers:
                producer.poll(0)

    def _note(self, error, message):
        if not error:
            self.acknowledged.append(message.value())


def write_transaction(settings, partitions, commit):
    """One transaction with a click in each partition. Returns the values. It needs Apache Kafka."""
    topic = settings.topics[0]
    producer = Producer(producer_config(settings) | {"transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    values = [json.dumps({"user_id": "user-0", "item_id": f"item-{n}", "type": "click"}).encode() for n in partitions]
    for partition, value in zip(partitions, values, strict=True):
        producer.produce(topic, value, partition=partition)
    assert producer.flush(60) == 0  # An abort would drop what is still unsent.
    (producer.commit_transaction if commit else producer.abort_transaction)(60)
    return values


def write_transaction_marker(address, topic, partition):
    """Use up one offset with a control record, as Kafka does at the end of a transaction. The mock never does."""

    def text(name):
        return struct.pack(">h", len(name)) + name.encode()

    key, value = struct.pack(">hh", 0, 1), struct.pack(">hi", 0, 0)  # COMMIT
    record = bytes([0, 0, 0, len(key) * 2]) + key + bytes([len(value) * 2]) + value + b"\0"
    is_control = 0x20
    batch = struct.pack(">ibIhiqqqhii", 0, 2, 0, is_control, 0, 0, 0, -1, -1, -1, 1) + bytes([len(record) * 2]) + record
    batch = struct.pack(">qi", 0, len(batch)) + batch
    produce_v3 = struct.pack(">hhi", 0, 3, 1) + text("test") + struct.pack(">hhii", -1, 1, 1000, 1) + text(topic)
    produce_v3 += struct.pack(">iii", 1, partition, len(batch)) + batch
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), 10) as connection:
        connection.sendall(struct.pack(">i", len(produce_v3)) + produce_v3)
        reply = connection.recv(1024)
    (error_code,) = struct.unpack_from(">h", reply, 4 + 4 + 4 + len(text(topic)) + 4 + 4)
    assert error_code == 0

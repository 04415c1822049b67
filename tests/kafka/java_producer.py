"""Transactions from Kafka's own Java client."""

import subprocess
from pathlib import Path

from tests.apache_kafka import java

SOURCE = Path(__file__).with_name("TransactionalProducer.java")


class JavaProducer:
    """Each call returns once the broker has answered. A new producer for a topic aborts what the last left open."""

    def __init__(self, settings):
        command = java(SOURCE, settings.kafka, settings.topics[0])
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._await_answer()

    def begin(self, messages):
        """Open a transaction and send these keys and values in it. Returns the values."""
        self._ask(b"begin")
        values = []
        for key, value in messages:
            self._ask(b"send", key, value)
            values.append(value)
        return values

    def commit(self):
        self._ask(b"commit")

    def abort(self):
        self._ask(b"abort")

    def close(self):
        """Dies as in a crash, so an open transaction stays open."""
        with self._process:
            self._process.kill()

    def _ask(self, *words):
        self._process.stdin.write(b"\t".join(words) + b"\n")
        self._await_answer()

    def _await_answer(self):
        assert self._process.stdout.readline().strip() == b"done", "the Java producer failed"

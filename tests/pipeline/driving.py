"""Two consumers on batches that a test puts together, as a broker cannot be told how. All from decoding on is real."""

import json
import uuid
from contextlib import closing, contextmanager

from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from consumers.committing.committer import Committer
from consumers.decoding.batch import decode_batch
from consumers.fetching.fetcher import FetchedBatch
from stream_rec.monitoring.metrics import ConsumerMetrics
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.epochs import store_manifest
from stream_rec.store.commit.lease import commit_lease
from stream_rec.store.commit.offsets import Position
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.connection import Store
from stream_rec.store.manifest import Manifest
from tests.harness import changed
from tests.pipeline.stored import empty_redis

START = 1_700_000_000


def on_topic(messages, partitions, seconds_apart=1, start=START):
    partitions = list(partitions)
    return [
        Message(
            topic="t",
            partition=partition,
            offset=partitions[:place].count(partition),
            value=json.dumps(message).encode(),
            timestamp=(1, int(start + seconds_apart * place) * 1000),
        )
        for place, (partition, message) in enumerate(zip(partitions, messages, strict=True))
    ]


class Group:
    """One consumer has the even partitions, and the other the odd ones."""

    def __init__(self, store, letters):
        self.store, self._letters = store, letters
        self.restart()

    def restart(self):
        """Drop all that is in memory. Returns the offset from which each partition must be read."""
        self._members = []
        for _ in range(2):
            (working_copy := WorkingCopy(self.store, b"key")).open()
            positions = working_copy.load_positions()
            self._members.append(
                (working_copy, Committer(working_copy, self._letters, ConsumerMetrics(CollectorRegistry())))
            )
        return {number: min(each.offset if each else 0 for each in own) for (_, number), own in positions.items()}

    def commit(self, messages):
        for parity, (working_copy, committer) in enumerate(self._members):
            if own := [message for message in messages if message.partition() % 2 == parity]:
                began_at = {("t", each.partition()): Position(each.offset()) for each in own[::-1]}
                ends = {("t", each.partition()): Position(each.offset() + 1) for each in own}
                batch = decode_batch(own, working_copy.settings, working_copy.marks, {})
                committer.commit(FetchedBatch(own, began_at, ends), batch, learned_until=0)

    def merge(self, members=(0, 1)):
        for member in members:
            self._members[member][1].merge()


@contextmanager
def new_group(settings, letters, seed=0):
    """The seed decides in which shards the users fall."""
    settings = changed(settings, key_prefix=uuid.uuid4().hex)
    with closing(Store(settings)) as store:
        manifest = Manifest(settings=settings.subset(StoredSettings), secret=str(seed).encode())
        store_manifest(store, commit_lease(store), lambda _: manifest)
        yield Group(store, letters)
    empty_redis(settings)

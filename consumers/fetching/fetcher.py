"""Batches of messages from the group. Each partition is read from where the shard that is furthest behind stands."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import ExitStack, closing
from itertools import groupby
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from consumers.fetching.compaction import CompactionGuard
from consumers.fetching.divergence import PartitionLog, is_intact
from consumers.fetching.fingerprints import advance, epoch_of, offset_of
from consumers.fetching.group_claim import GroupClaim
from consumers.fetching.placement import resume_catalog, resume_position
from consumers.fetching.topic_watch import TopicWatch
from stream_rec.errors import BrokerUnavailable, RegistryUnavailable, StreamRecError
from stream_rec.kafka.clients import FETCHED_BYTES, connect, consumer_config
from stream_rec.kafka.faults import ErrorExplainer
from stream_rec.kafka.topics import Partition, Topics, partition_of
from stream_rec.store.commit.offsets import Position
from stream_rec.store.commit.progress import Moves
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_MESSAGES_AT_ONCE = 500
_DENIED = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED}
_UNRECOVERABLE = {
    KafkaError._FATAL,
    # The client would skip what it cannot read.
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
}


LoadPositions = Callable[[], Mapping[Partition, set[Position | None]]]
"""Gives the distinct positions that the shards have in each partition."""


class FetchedBatch(NamedTuple):
    messages: list[Message]
    began_at: dict[Partition, Position]
    positions: dict[Partition, Position]
    moves: Moves | None = None
    """Stored positions to replace. A batch that has any has nothing else."""


class _PendingSeek:
    """A partition that is not read until its leader answers and its log has been checked."""

    def __init__(self) -> None:
        self.probe: futures.Future[Any] | None = None
        self.retry_at = 0.0
        self.fault: BrokerUnavailable | None = None


class Fetcher:
    """Polls the consumer group.

    After any Redis failure or rebalance, `rewind` returns to the stored offsets. A fault in one partition holds up only
    that partition.
    """

    def __init__(
        self, store: Store, load_positions: LoadPositions, prepare: Callable[[str, list[Message]], None]
    ) -> None:
        """`prepare` is shown each topic's messages first, and makes them wait by raising `RegistryUnavailable`."""
        self._load_positions = load_positions
        self._prepare = prepare
        self._awaiting_schemas: dict[Partition, str] = {}
        """Each with the cause that was last logged."""
        self._settings = settings = store.settings
        self._fetched_to: dict[Partition, Position | None] = {}
        """For each of our partitions, how far the batches given out go. It starts at the lowest stored position."""
        self._stored: dict[Partition, set[Position | None]] = {}
        self._pending_seeks: dict[Partition, _PendingSeek] = {}
        self._unverified: set[Partition] = set()
        """Partitions whose log is checked before their next messages are given out."""
        self._committed: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._errors = ErrorExplainer(settings)
        with ExitStack() as resources:
            self._topics = resources.enter_context(closing(Topics(settings)))
            reports = {"error_cb": self._on_error, "stats_cb": self._on_statistics, "statistics.interval.ms": 1_000}
            self._consumer = resources.enter_context(closing(connect(Consumer, consumer_config(settings) | reports)))
            self._claim = GroupClaim(store, self._consumer, self._own_offsets)
            resources.callback(self._claim.close)
            self._resources = resources.pop_all()
        self._compaction = CompactionGuard(self._topics, settings.skip_expired)
        self._catalog_topics = {source.topic for source in settings.sources if source.yields == "items"}
        self._watches = {topic: TopicWatch(self._topics, topic) for topic in settings.consumed_topics}
        self.before_revoke: Callable[[], None] = lambda: None
        """Called within `poll`, while the partitions are still ours. It must not raise."""
        self.needs_seek = True
        """Whether the next poll goes back to the stored offsets. No batch may be in flight then."""
        self.assigned = False
        """Whether we have joined the group, with or without partitions."""

    def check_topics(self) -> None:
        """Create missing topics, and raise on whatever would later stop the consumer or lose events."""
        partitions = []
        for topic in self._settings.consumed_topics:
            partitions += self._topics.ensure(topic, "Read", creates=topic in self._settings.topics)
            if topic not in self._catalog_topics:
                self._compaction.check_at_start(topic)
        self._topics.ensure(self._settings.dead_letter_topic, "Write")
        self._claim.check_before_start(partitions)

    def join(self) -> None:
        self._claim.start()
        self._consumer.subscribe(self._settings.consumed_topics, on_assign=self._on_assign, on_revoke=self._on_revoke)

    def rewind(self) -> None:
        """Go back to the stored offsets before the next batch."""
        self.needs_seek = True

    def poll(self, most: int, seconds: float = _IDLE_SECONDS) -> FetchedBatch:
        """Wait briefly for one message, then take all that are ready, so batches grow only under a backlog."""
        if self.needs_seek:
            self._load_stored()
        if self._pending_seeks and (moved := self._seek_reachable()):
            return FetchedBatch([], {}, {}, moved)
        messages = self._take(most, min(seconds, _IDLE_SECONDS))
        ends = self._take_notices(messages) if any(map(Message.error, messages)) else {}
        if self.needs_seek:
            return self._fetched([], {})
        runs = _by_partition(messages)
        self._check_logs(runs)
        self._await_schemas(runs)
        if not self._pending_seeks.keys().isdisjoint(runs):
            messages = [message for message in messages if partition_of(message) not in self._pending_seeks]
        positions = {}
        for partition in (runs.keys() | ends.keys()) - self._pending_seeks.keys():
            if before := self._fetched_to.get(partition):
                after = self._advance(partition, before, runs.get(partition, []), ends.get(partition, 0))
                if after.offset > before.offset:
                    positions[partition] = after
        self._compaction.check_gaps()
        return self._fetched(messages, positions)

    def committed(self, fetched: FetchedBatch) -> None:
        moved = {partition: self._fetched_to.get(partition) for partition in fetched.moves or ()}
        self._committed |= {at: position.offset for at, position in (moved | fetched.positions).items() if position}

    def stay_in_group(self) -> None:
        """Serve rebalances for a moment while we cannot learn."""
        self.rewind()
        self._consume(1, 0)
        self._claim.keep()
        time.sleep(_IDLE_SECONDS)

    def lags(self) -> dict[Partition, int]:
        """Each partition's lag behind its last stable offset, which is at most a second old."""
        return {each: max(self._ends.get(each, 0) - self._committed.get(each, 0), 0) for each in self._fetched_to}

    @property
    def partitions(self) -> list[Partition]:
        return list(self._fetched_to)

    def copy_offsets_to_kafka(self) -> None:
        """For lag tools and the group's claim. Consumers resume only from the offsets in Redis."""
        self._claim.keep()

    def close(self) -> None:
        self._resources.close()

    def _own_offsets(self) -> dict[Partition, int]:
        return {each: self._committed[each] for each in list(self._fetched_to) if each in self._committed}

    def _fetched(self, messages: list[Message], positions: dict[Partition, Position]) -> FetchedBatch:
        began_at = {partition: self._fetched_to[partition] or Position(0) for partition in positions}
        self._fetched_to.update(positions)
        return FetchedBatch(messages, began_at, positions)

    def _advance(self, partition: Partition, before: Position, run: list[Message], end: int) -> Position:
        after = advance(before, run)
        if max(after.offset, end) - before.offset > len(run) and partition[0] not in self._catalog_topics:
            self._compaction.note_gap(partition[0])
        # Transaction markers and aborted messages can lie between the last message and the partition's end.
        return after._replace(offset=end) if end > after.offset else after

    def _take(self, most: int, seconds: float) -> list[Message]:
        self._claim.keep()
        messages = self._consume(1, seconds)
        some, size = messages, sum(map(len, messages))
        while some and len(messages) < most and size < FETCHED_BYTES:
            fitting = (FETCHED_BYTES - size) // max(len(some[-1]), 1) + 1
            some = self._consume(min(most - len(messages), fitting, _MESSAGES_AT_ONCE), 0)
            size += sum(map(len, some))
            messages += some
        return messages

    def _consume(self, count: int, timeout: float) -> list[Message]:
        try:
            return self._consumer.consume(count, timeout)
        except KafkaException as error:
            raise StreamRecError(f"Kafka at {self._settings.kafka}: {error.args[0].str()}") from None

    def _take_notices(self, messages: list[Message]) -> dict[Partition, int]:
        """Remove errors and end-of-partition notices from the list, and return the end offsets that they report."""
        ends = {}
        for notice in filter(Message.error, messages):
            error, partition = notice.error(), partition_of(notice)
            assert error is not None
            if error.code() == KafkaError._PARTITION_EOF:
                ends[partition] = offset_of(notice)
            elif error.code() in _DENIED:
                topic = notice.topic() or ", ".join(self._settings.consumed_topics)
                raise StreamRecError(str(self._errors.explain(error, "Read", topic)))
            elif error.code() in _UNRECOVERABLE:
                raise StreamRecError(f"Kafka at {self._settings.kafka}: {error.str()}")
            else:
                if error.code() != KafkaError._AUTO_OFFSET_RESET:  # The seek tells what an offset out of range means.
                    log.warning("Kafka at %s: %s", self._settings.kafka, error.str())
                if partition in self._fetched_to:
                    self._require_seek(partition)
                else:
                    self.rewind()
        messages[:] = [message for message in messages if not message.error()]
        return ends

    def _check_logs(self, runs: dict[Partition, list[Message]]) -> None:
        """Stop reading the partitions whose log may have been truncated or recreated, until they are checked."""
        if not self._settings.deployment.has_durable_topic:
            return  # The embedded broker's logs live exactly as long as the stored offsets.
        for topic, watch in self._watches.items():
            if watch.may_be_recreated(has_messages=any(partition[0] == topic for partition in runs)):
                self._unverified.update(partition for partition in self._fetched_to if partition[0] == topic)
                if not runs:
                    self._require_seek(*self._unverified)
        for partition, run in runs.items():
            position = self._fetched_to.get(partition)
            if position is None or partition in self._pending_seeks:
                continue
            # A leader that restarts or changes, which raises the epoch, may have lost messages.
            if partition in self._unverified or epoch_of(run[-1]) != position.leader_epoch:
                self._unverified.discard(partition)
                if not self._still_intact(partition, position):
                    self._require_seek(partition, *self._unverified)

    def _await_schemas(self, runs: dict[Partition, list[Message]]) -> None:
        for partition in runs.keys() - self._pending_seeks.keys():
            try:
                self._prepare(partition[0], runs[partition])
                self._awaiting_schemas.pop(partition, None)
            except RegistryUnavailable as fault:
                if self._awaiting_schemas.get(partition) != str(fault):
                    log.warning("The messages of %s partition %d wait. %s", *partition, fault)
                self._awaiting_schemas[partition] = str(fault)
                self._require_seek(partition)
                self._pending_seeks[partition].retry_at = time.monotonic() + _RETRY_SECONDS

    def _still_intact(self, partition: Partition, position: Position) -> bool:
        try:
            found = self._log(partition)
            return found.topic_checksum == position.topic_checksum and is_intact(found, position)
        except BrokerUnavailable:
            return False

    def _log(self, partition: Partition) -> PartitionLog:
        return PartitionLog(self._topics, partition, self._watches[partition[0]].checksum)

    def _require_seek(self, *partitions: Partition) -> None:
        for partition in partitions:
            self._pending_seeks.setdefault(partition, _PendingSeek())
            self._unverified.discard(partition)

    def _load_stored(self) -> None:
        self._stored = dict(self._load_positions())
        lowest = {partition: min(positions, key=_offset_or_less) for partition, positions in self._stored.items()}
        self._fetched_to = {partition: lowest.get(partition) for partition in self._fetched_to}
        self._committed |= {partition: position.offset if position else 0 for partition, position in lowest.items()}
        self._require_seek(*self._fetched_to)
        self.needs_seek = False

    def _seek_reachable(self) -> Moves:
        """Seek each waiting partition whose leader answers. Return the positions that must first be stored."""
        moved, refreshed = {}, set()
        for partition, probe in self._finished_probes().items():
            topic = partition[0]
            try:
                if error := probe.exception():
                    raise self._errors.explain(error.args[0], "Describe", topic)
                if topic not in refreshed:
                    self._watches[topic].refresh()
                    refreshed.add(topic)
                if moves := {old: new for old, new in self._resume(partition).items() if new != old}:
                    moved[partition] = moves
            except BrokerUnavailable as fault:
                self._set_aside(partition, fault)
        faults = [waiting.fault for waiting in self._pending_seeks.values() if waiting.fault]
        if faults and len(faults) == len(self._fetched_to):
            raise faults[0]
        return moved

    def _finished_probes(self) -> dict[Partition, futures.Future[Any]]:
        first_tries = []
        for partition, waiting in self._pending_seeks.items():
            if waiting.probe is None and time.monotonic() >= waiting.retry_at:
                waiting.probe = self._topics.probe(partition)
                if not waiting.fault:
                    first_tries.append(waiting.probe)
        futures.wait(first_tries, _RETRY_SECONDS)  # So that healthy partitions start together.
        return {
            each: waiting.probe
            for each, waiting in self._pending_seeks.items()
            if waiting.probe and waiting.probe.done()
        }

    def _resume(self, partition: Partition) -> dict[Position | None, Position]:
        """Where each stored position that we have not passed stands in the log as it is now. Seeks to the lowest."""
        found, lowest = self._log(partition), self._fetched_to[partition]
        stored = {
            lowest,
            *(each for each in self._stored.get(partition, ()) if _offset_or_less(each) >= _offset_or_less(lowest)),
        }
        learned_before = partition in self._committed or partition in self._claim.learned_before
        if any(stored):
            learned_before = any(each.last_offset >= 0 for each in stored if each)
        if partition[0] in self._catalog_topics:
            resumed = {each: resume_catalog(found, each) for each in stored}
        else:
            resumed = {
                each: resume_position(found, each, learned_before, self._settings.skip_expired) for each in stored
            }
        position = min(resumed.values())
        try:
            self._seek(TopicPartition(*partition, position.offset))
        except KafkaException as error:
            raise self._errors.explain(error.args[0], "Read", partition[0]) from None
        if self._pending_seeks.pop(partition).fault:
            log.info("Reading %s again.", found.name)
        self._ends[partition] = found.end
        self._errors.forget()
        self._fetched_to[partition], self._stored[partition] = position, set(resumed.values())
        return resumed

    def _set_aside(self, partition: Partition, fault: BrokerUnavailable) -> None:
        waiting = self._pending_seeks[partition]
        if not waiting.fault:
            log.warning("Cannot read %s partition %d for now. %s", *partition, fault)
        waiting.probe, waiting.fault, waiting.retry_at = None, fault, time.monotonic() + _RETRY_SECONDS

    def _seek(self, target: TopicPartition) -> None:
        try:
            self._consumer.seek(target)
        except KafkaException:
            # An offset out of range stops the partition's fetcher, and only assigning it starts one.
            self._consumer.incremental_unassign([target])
            self._consumer.incremental_assign([target])

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Nothing here can fail, since a failure would leave the partitions assigned at offsets that are not ours.
        for partition in partitions:
            # Any number will do until the seek, but not "the end": the client would look that up, and a late answer
            # would override the seek and skip events.
            partition.offset = self._committed.get((partition.topic, partition.partition), 0)
            self._fetched_to[partition.topic, partition.partition] = None
        consumer.incremental_assign(partitions)
        self.assigned = True
        self.rewind()

    def _on_revoke(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.before_revoke()
        for revoked in partitions:
            partition = revoked.topic, revoked.partition
            self._fetched_to.pop(partition, None)
            self._pending_seeks.pop(partition, None)
            self._unverified.discard(partition)
        self.rewind()

    def _on_error(self, error: KafkaError) -> None:
        self._errors.note(error)
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.rewind()

    def _on_statistics(self, text: str) -> None:
        # Only the statistics give the last stable offset. The client's cached watermark counts open transactions.
        for topic, found in json.loads(text)["topics"].items():
            ends = {(topic, each["partition"]): each["ls_offset"] for each in found["partitions"].values()}
            self._ends |= {partition: end for partition, end in ends.items() if end >= 0}


def _offset_or_less(position: Position | None) -> int:
    return position.offset if position else -1


def _by_partition(messages: list[Message]) -> dict[Partition, list[Message]]:
    runs: dict[Any, list[Message]] = defaultdict(list)
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            runs[topic, number] += run
    return runs

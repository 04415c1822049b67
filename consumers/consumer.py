"""The consumer's loop. Under a backlog it fetches and decodes one batch while a second thread commits the last."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import blake2b

from prometheus_client import CollectorRegistry

from consumers.committing.committer import Committer
from consumers.dead_letters.queue import DeadLetterQueue
from consumers.decoding.batch import DecodedBatch, decode_batch
from consumers.fetching.fetcher import FetchedBatch, Fetcher
from consumers.learning.batch_learner import warm_up
from consumers.upkeep.expiry import drop_expired
from consumers.upkeep.idle_users import IdleUsers
from consumers.upkeep.item_sweeper import ItemSweeper
from consumers.upkeep.watermark import Watermark
from stream_rec.errors import BrokerUnavailable, RegistryUnavailable, Unavailable
from stream_rec.kafka.topics import Topics
from stream_rec.monitoring.metrics import ConsumerMetrics
from stream_rec.settings import Settings
from stream_rec.sources.decoder import SourceDecoders
from stream_rec.store.codec import Unreadable
from stream_rec.store.commit.feed import FeedGap
from stream_rec.store.commit.lease import Stopping
from stream_rec.store.commit.offsets import Partition, Position
from stream_rec.store.commit.scripts import check_rights
from stream_rec.store.commit.working_copy import Fenced, WorkingCopy, WriteConflict
from stream_rec.store.connection import Store

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 10.0
_UPKEEP_SECONDS = 1.0
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.05
_BACKLOG_MESSAGES = 500
"""Smaller batches are committed by the polling thread, since handing them over would only add delay."""


class EventConsumer:
    def __init__(self, settings: Settings, registry: CollectorRegistry, stop: threading.Event) -> None:
        """Check Kafka and Redis, and store the settings. Raises if either is unreachable or unsuitable."""
        self._stop = stop
        self._metrics = ConsumerMetrics(registry)
        self._store = Store(settings, _COMMIT_SECONDS)
        with ExitStack() as resources:
            resources.enter_context(closing(self._store))
            self._store.check_server()
            check_rights(self._store)
            self._sources = resources.enter_context(closing(SourceDecoders(settings)))
            self._fetcher = resources.enter_context(
                closing(Fetcher(self._store, self._load_positions, self._sources.prepare))
            )
            self._fetcher.check_topics()
            letters = resources.enter_context(closing(DeadLetterQueue(settings)))
            self._watermark = resources.enter_context(closing(Watermark(self._store)))
            self._working_copy = WorkingCopy(self._store, _topic_key(settings), stop)
            with suppress(Stopping):
                self._working_copy.adopt_settings()
            warm_up(settings)
            self._second_thread = resources.enter_context(ThreadPoolExecutor(1, "commit"))
            self._resources = resources.pop_all()
        self._committer = Committer(self._working_copy, letters, self._metrics)
        self._idle_users = IdleUsers(self._working_copy, settings.idle_user_days) if settings.idle_user_days else None
        self._sweeper = ItemSweeper(self._working_copy, settings.expired_item_days)
        self._in_flight: Future[None] | None = None
        self._is_behind = False
        self._upkeep_done = time.monotonic()
        self._outage: str | None = None
        self.ready = threading.Event()
        """Set once the consumer has joined the group."""

    def run(self) -> None:
        """Block until told to stop. The batch in hand is finished first. Outages are waited out."""
        with self._resources, suppress(Stopping):
            self._fetcher.join()
            loaded = False
            while not self._stop.is_set():
                try:
                    self._store.check_server()
                    if not loaded:
                        self._watermark.learned_until = 0.0
                        self._working_copy.open()
                        loaded = True
                    self._consume()
                except (FeedGap, Unreadable):
                    log.info("The stored model was replaced, rolled back or too far ahead. Loading it again.")
                    loaded = False
                except Fenced:
                    self._watermark.learned_until = 0.0
                    self._working_copy.roll_back()
                except Unavailable as fault:
                    self._working_copy.roll_back()
                    self._wait_out(fault)

    def _wait_out(self, fault: Unavailable) -> None:
        if str(fault) != self._outage:
            self._outage = str(fault)
            log.warning("%s Trying again.", fault)
        self._fetcher.stay_in_group()

    def _load_positions(self) -> dict[Partition, set[Position | None]]:
        return self._working_copy.load_positions()

    def _consume(self) -> None:
        """Consume from the stored offsets, until told to stop or until anything fails."""
        self._fetcher.rewind()
        try:
            with self._finishing_before_revokes():
                while not self._stop.is_set():
                    self._step()
        except (BrokerUnavailable, RegistryUnavailable):
            self._finish()  # Redis can still take what we have learned.
            raise
        except BaseException:
            self._await_commit()
            raise
        self._finish()

    @contextmanager
    def _finishing_before_revokes(self) -> Iterator[None]:
        """So that a partition's next owner finds the items as far on as the users."""

        def finish() -> None:
            self._in_flight = self._second_thread.submit(self._merge_after, self._in_flight)
            futures.wait([self._in_flight])  # The next `_await_commit` raises what it raised.

        self._fetcher.before_revoke = finish
        try:
            yield
        finally:
            self._fetcher.before_revoke = lambda: None

    def _merge_after(self, commit: Future[None] | None) -> None:
        if commit:
            commit.result()
        self._committer.merge()

    def _step(self) -> None:
        if self._fetcher.needs_seek:
            self._finish()
        fetched = self._fetcher.poll(self._batch_limit(), self._patience())
        batch = decode_batch(fetched.messages, self._working_copy.settings, self._working_copy.marks, self._sources)
        self._await_commit()
        if fetched.moves:
            self._working_copy.move(fetched.moves)
            self._fetcher.committed(fetched)
        if time.monotonic() - self._upkeep_done > _UPKEEP_SECONDS:
            self._do_upkeep()
        self._is_behind = len(fetched.messages) >= _BACKLOG_MESSAGES
        if self._is_behind:
            self._in_flight = self._second_thread.submit(self._commit, fetched, batch)
        else:
            self._commit(fetched, batch)
        if self._fetcher.assigned:
            self.ready.set()

    def _batch_limit(self) -> int:
        """Large batches write each row less often. Beside peers they stay small, as rare merges lose more."""
        limit = self._committer.limit.messages
        return min(max(self._store.settings.batch_size // 10, 1), limit) if self._working_copy.has_peers else limit

    def _patience(self) -> float:
        """How long to wait for a message. If none comes, the items are merged."""
        if not (self._in_flight or self._working_copy.has_unmerged):
            return math.inf
        return min(max(self._committer.merging.seconds_left(self._is_behind), _SHORTEST_WAIT), _LONGEST_WAIT)

    def _commit(self, fetched: FetchedBatch, batch: DecodedBatch) -> None:
        if fetched.positions:
            self._committer.commit(fetched, batch, self._watermark.learned_until)
            self._fetcher.committed(fetched)
            self._committer.merge_if_due(is_behind=len(fetched.messages) >= _BACKLOG_MESSAGES)
        else:
            self._committer.merge(waits=False)
        self._working_copy.drop_waste()
        self._metrics.last_progress.set_to_current_time()
        if self._outage:
            log.info("Learning again.")
            self._outage = None

    def _await_commit(self) -> None:
        """Wait for the batch in flight, and raise what it raised."""
        in_flight, self._in_flight = self._in_flight, None
        if in_flight:
            in_flight.result()

    def _finish(self) -> None:
        in_flight, self._in_flight = self._in_flight, None
        self._merge_after(in_flight)

    def _do_upkeep(self) -> None:
        self._upkeep_done = time.monotonic()
        self._fetcher.copy_offsets_to_kafka()
        self._metrics.lag.clear()
        for partition, lag in self._fetcher.lags().items():
            self._metrics.lag.labels(*partition).set(lag)
        if not self._fetcher.needs_seek:
            self._working_copy.verify(self._fetcher.partitions)
        owned = max(len(self._fetcher.partitions), 1)
        self._committer.sampler.share = owned / max(self._watermark.partition_count, owned)
        if not self._is_behind:
            self._committer.sync_if_due()
        with suppress(WriteConflict):  # Another consumer has seen to the same users.
            if self._watermark.advance():
                drop_expired(self._working_copy, self._watermark.learned_until)
            if self._idle_users:
                self._idle_users.expire_some()
        self._sweeper.sweep_if_due()


def _topic_key(settings: Settings) -> bytes:
    """Empty where the topic is new at each start, since lists that were served before must still count."""
    if not settings.deployment.has_durable_topic:
        return b""
    with closing(Topics(settings)) as topics:
        return blake2b(topics.identity(settings.topics[0]).encode(), digest_size=16).digest()

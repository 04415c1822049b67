"""Learning a decoded batch and committing it to Redis, and deciding when to merge the items."""

import time
from contextlib import nullcontext
from itertools import count

from consumers.committing.batch_limit import BatchLimit
from consumers.committing.pacing import Pacing
from consumers.dead_letters.queue import DeadLetterQueue
from consumers.decoding.batch import DecodedBatch
from consumers.fetching.fetcher import FetchedBatch
from consumers.learning.attempt import Attempt
from consumers.learning.batch_learner import BatchLearner
from consumers.learning.sampling import RankingSampler
from consumers.learning.tallies import Tally
from stream_rec.errors import Unavailable
from stream_rec.monitoring.metrics import ConsumerMetrics
from stream_rec.store.commit.progress import Reach
from stream_rec.store.commit.repeats import letter_shard
from stream_rec.store.commit.working_copy import Commit, WorkingCopy, WriteConflict

_SHARED_ATTEMPTS = 2
"""After so many conflicts, other consumers are made to wait, or quicker ones could overtake us for ever."""
_DISTRUST_SECONDS = 5.0
"""Conflicts come in series, as when producers send no key. For this long after one, users are read for each batch."""


class Committer:
    def __init__(self, working_copy: WorkingCopy, letters: DeadLetterQueue, metrics: ConsumerMetrics) -> None:
        self._working_copy = working_copy
        self._letters = letters
        self._metrics = metrics
        self.sampler = RankingSampler()
        self._distrust_until = 0.0
        self._merges_always = not working_copy.store.settings.deployment.has_durable_topic
        self.limit = BatchLimit(working_copy.store.settings.batch_size)
        self.merging, self._syncing = Pacing(), Pacing()

    def commit(self, fetched: FetchedBatch, batch: DecodedBatch, learned_until: float) -> None:
        """Block until the batch's users are stored. If this raises, only the stored offsets show which were."""
        working_copy, tally = self._working_copy, None
        taken = working_copy.progress["users"].taken(fetched.began_at)
        self._letters.put([each for each in batch.letters if not taken.has(letter_shard(each.id), each.origin)])
        for number in count(1):
            with working_copy.lease.held() if number > _SHARED_ATTEMPTS else nullcontext():
                if time.monotonic() < self._distrust_until:
                    working_copy.users.clear()
                commit, learned = self._learn(fetched, batch, learned_until, number)
                tally = learned if tally is None else tally
                if self._store(commit, len(fetched.messages)):
                    break
            self._distrust_until = time.monotonic() + _DISTRUST_SECONDS
        for labels, messages in (+(tally or Tally())).items():
            self._metrics.events.labels(*labels).inc(messages)
        self._metrics.event_to_commit.observe(batch.arrivals, time.time())

    def merge_if_due(self, is_behind: bool) -> None:
        changed_rows = self._working_copy.model.changes.count
        if self.merging.seconds_left(is_behind) <= 0 or self.limit.must_merge(changed_rows):
            self.merge(waits=False)

    def sync_if_due(self) -> None:
        """A consumer with nothing to merge must not fall far behind the others."""
        if not self._working_copy.has_unmerged and self._syncing.seconds_left(can_wait=True) <= 0:
            started = time.monotonic()
            self._working_copy.sync()
            self._syncing.done(started)

    def merge(self, waits: bool = True) -> None:
        working_copy, started = self._working_copy, time.monotonic()
        changed_rows = working_copy.model.changes.count
        try:
            if not (working_copy.has_unmerged and working_copy.merge(waits)):
                return
        except Unavailable:
            self.limit.refused(working_copy.sent_bytes)
            raise
        self.limit.merged(changed_rows, working_copy.sent_bytes)
        self.merging.done(started)

    def _learn(
        self, fetched: FetchedBatch, batch: DecodedBatch, learned_until: float, number: int
    ) -> tuple[Commit, Tally]:
        working_copy, reach = self._working_copy, Reach(fetched.positions, batch.marks)
        taken = {side: progress.taken(fetched.began_at) for side, progress in working_copy.progress.items()}
        commit, ranked = (
            Commit(working_copy.store, reach),
            self.sampler.choose(len(batch.types), len(working_copy.names)),
        )
        learned = BatchLearner(working_copy, batch, commit, Attempt(learned_until, taken, number)).learn(ranked)
        working_copy.progress["items"].reached = working_copy.progress["items"].reached.then(reach)
        if learned.corrects_items and not self._merges_always:
            self.merge()
        return commit, learned.tally

    def _store(self, commit: Commit, messages: int) -> bool:
        working_copy = self._working_copy
        try:
            working_copy.commit(commit, merging=self._merges_always)
        except WriteConflict:
            return False
        except Unavailable:
            self.limit.refused(working_copy.sent_bytes)
            raise
        self.limit.stored(messages, working_copy.sent_bytes)
        return True

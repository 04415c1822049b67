"""Learning a decoded batch and committing it to Redis."""

import math
import time
from contextlib import nullcontext

from consumers.committing.batch_limit import BatchLimit
from consumers.dead_letters.queue import DeadLetterQueue
from consumers.decoding.batch import DecodedBatch
from consumers.decoding.commands import CommandTargets
from consumers.fetching.fetcher import FetchedBatch
from consumers.learning.batch_learner import BatchLearner, Tally, admit_names
from consumers.learning.sampling import RankingSampler
from stream_rec.errors import Unavailable
from stream_rec.monitoring.metrics import ConsumerMetrics
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.working_copy import TooLarge, WorkingCopy, WriteConflict


class Committer:
    def __init__(self, working_copy: WorkingCopy, letters: DeadLetterQueue, metrics: ConsumerMetrics) -> None:
        self._working_copy = working_copy
        self._letters = letters
        self._metrics = metrics
        self._sampler = RankingSampler()
        self._conflicted = False
        self.limit = BatchLimit(working_copy.store.settings.batch_size)

    def commit(self, fetched: FetchedBatch, batch: DecodedBatch, learned_until: float) -> None:
        """Block until the batch is stored. If this raises, only the stored offsets show whether it was."""
        if self._working_copy.has_peers or batch.letters:
            self._working_copy.sync()  # Take in peers' commits first, so as not to learn on stale rows.
        self._letters.put(batch.letters)
        targets = CommandTargets.by((command for _, command, _ in batch.commands), self._working_copy.secret)
        admit_names(self._working_copy, batch, targets)
        # Conflicts come in series, as when producers send no key. After one, hold the lease while learning, so that the
        # batch is not learned twice.
        exclusive, self._conflicted = bool(batch.commands) or self._conflicted, False
        while True:
            try:
                with self._working_copy.lease.held() if exclusive else nullcontext():
                    if exclusive:
                        self._working_copy.sync()
                    tally = self._try(fetched, batch, targets, learned_until)
                break
            except WriteConflict:
                self._working_copy.roll_back()
                exclusive = self._conflicted = True
        for labels, count in tally.items():
            if count:
                self._metrics.events.labels(*labels).inc(count)
        self._metrics.event_to_commit.observe(batch.arrivals, time.time())

    def _try(self, fetched: FetchedBatch, batch: DecodedBatch, targets: CommandTargets, learned_until: float) -> Tally:
        working_copy, limit, messages = self._working_copy, self.limit, len(fetched.messages)
        commit = Commit(fetched.began_at, fetched.positions)
        ranked = self._sampler.choose(len(batch.types), len(working_copy.names))
        tally = BatchLearner(working_copy, batch, targets, commit, learned_until).learn(ranked)
        working_copy.commit_bytes = 0
        try:
            working_copy.commit(commit, limit.commit_bytes if messages > 1 else math.inf)
        except TooLarge:
            limit.over_budget(messages, working_copy.commit_bytes)
            raise
        except Unavailable:
            limit.refused(messages, working_copy.commit_bytes)
            raise
        limit.stored(messages, working_copy.commit_bytes)
        return tally

"""Taking a decoded batch all the way into Redis."""

import math
import time
from contextlib import nullcontext

from consumers.batch import Batch
from consumers.batch_limit import BatchLimit
from consumers.commands import Named
from consumers.dead_letters import DeadLetterBox
from consumers.learning import Lesson, Tally, admit_names
from consumers.sampling import RankingSampler
from consumers.source import Fetched
from stream_rec.errors import Unavailable
from stream_rec.metrics import ConsumerMetrics
from stream_rec.store.commit import Commit
from stream_rec.store.replica import Clash, Replica, TooLarge


class Committer:
    def __init__(self, replica: Replica, letters: DeadLetterBox, metrics: ConsumerMetrics) -> None:
        self._replica = replica
        self._letters = letters
        self._metrics = metrics
        self._sampler = RankingSampler()
        self._clashed = False
        self.limit = BatchLimit(replica.store.settings.batch_size)

    def commit(self, fetched: Fetched, batch: Batch, learned_until: float) -> None:
        """Block until the batch is stored. If this raises, it may or may not be: the stored offsets tell."""
        if self._replica.has_company or batch.letters:
            self._replica.sync()  # The commit would find any news too, but only after learning on old rows.
        self._letters.put(batch.letters)
        named = Named.by((command for _, command, _ in batch.commands), self._replica.mirror.manifest.secret)
        admit_names(self._replica, batch, named)
        # One clash foretells the next, as when producers send no key. Holding the turn then saves learning twice.
        alone, self._clashed = bool(batch.commands) or self._clashed, False
        while True:
            try:
                with self._replica.turn.held() if alone else nullcontext():
                    if alone:
                        self._replica.sync()
                    tally = self._try(fetched, batch, named, learned_until)
                break
            except Clash:
                self._replica.roll_back()
                alone = self._clashed = True
        for labels, count in tally.items():
            if count:
                self._metrics.events.labels(*labels).inc(count)
        self._metrics.event_to_commit.observe(batch.arrivals, time.time())

    def _try(self, fetched: Fetched, batch: Batch, named: Named, learned_until: float) -> Tally:
        replica, limit, messages = self._replica, self.limit, len(fetched.messages)
        commit = Commit(fetched.began_at, fetched.positions)
        ranked = self._sampler.choose(len(batch.types), len(replica.mirror.items))
        tally = Lesson(replica, batch, named, commit, learned_until).learn(ranked)
        replica.commit_bytes = 0
        try:
            replica.commit(commit, limit.commit_bytes if messages > 1 else math.inf)
        except TooLarge:
            limit.over_budget(messages, replica.commit_bytes)
            raise
        except Unavailable:
            limit.refused(messages, replica.commit_bytes)
            raise
        limit.stored(messages, replica.commit_bytes)
        return tally

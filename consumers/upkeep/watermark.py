"""The time up to which all partitions have been learned, by whichever consumers."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Partition, Topics
from stream_rec.store.connection import Store

_BROKER_SECONDS = 1.5
_STALE_SECONDS = 60.0
"""End offsets not reached after this long are read again, since the topic may have been recreated."""


class Watermark:
    """Reads the partitions' end offsets in a thread, so that an unreachable broker never holds up learning."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._topics = Topics(store.settings, _BROKER_SECONDS)
        self._thread = ThreadPoolExecutor(1, "watermark")
        self._asked_at = 0.0
        self._ends: Future[dict[Partition, int] | None] | None = None
        self.partition_count = 0
        self.learned_until = 0.0
        """Set it to 0 when Redis goes back to an earlier state."""

    def advance(self) -> bool:
        """Return whether it moved."""
        if self._ends and not self._ends.done():
            return False
        moved = False
        if self._ends and (ends := self._ends.result()):
            stored, self.partition_count = self._store.offsets(), len(ends)
            if moved := all(stored.get(partition, 0) >= end for partition, end in ends.items()):
                self.learned_until = self._asked_at
            elif time.time() - self._asked_at < _STALE_SECONDS:
                return False
        self._asked_at, self._ends = time.time(), self._thread.submit(self._read_ends)
        return moved

    def close(self) -> None:
        self._thread.shutdown()
        self._topics.close()

    def _read_ends(self) -> dict[Partition, int] | None:
        try:
            return self._topics.ends(
                each for topic in self._store.settings.consumed_topics for each in self._topics.partitions(topic)
            )
        except StreamRecError:
            return None

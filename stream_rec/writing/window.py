"""Back-pressure for the embedded broker, which drops all but the last 5 MiB of each partition."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from stream_rec.kafka.topics import Partition

Ends = dict[Partition, int]
"""For each partition, the offset after some messages."""


class _Sent(NamedTuple):
    ends: Ends
    size: int


class SendWindow:
    """Keeps a sender at most about `limit` bytes ahead of the consumers. Safe to share between threads.

    The limits of all the windows on one broker must add up to less than what it keeps.
    """

    def __init__(self, limit: int, wait_until_learned: Callable[[Ends], None]) -> None:
        self._limit = limit
        self._wait_until_learned = wait_until_learned
        self._lock = threading.Lock()
        self._sent: list[_Sent] = []
        self._bytes = 0

    def send(self, size: int, deliver: Callable[[], Ends]) -> Ends:
        """Block until there is room, and then call `deliver`. `size` is the most that it adds to any one partition."""
        while not self._take_room(size):
            self._wait_for_older_half()
        try:
            ends = deliver()
        except BaseException:
            with self._lock:
                self._bytes -= size
            raise
        with self._lock:
            self._sent.append(_Sent(ends, size))
        return ends

    def _take_room(self, size: int) -> bool:
        with self._lock:
            if has_room := self._bytes < self._limit:
                self._bytes += size
            return has_room

    def _wait_for_older_half(self) -> None:
        with self._lock:
            older = self._sent[: (len(self._sent) + 1) // 2]
        if not older:
            time.sleep(0.001)  # Other threads are still delivering.
            return
        ends: Ends = {}
        for sent in older:
            ends |= {partition: max(end, ends.get(partition, 0)) for partition, end in sent.ends.items()}
        self._wait_until_learned(ends)
        with self._lock:
            if self._sent and self._sent[0] is older[0]:  # Otherwise another thread has been here first.
                del self._sent[: len(older)]
                self._bytes -= sum(sent.size for sent in older)

"""How many messages to take at once and how many rows to leave unmerged, so that Redis takes what we send."""

ROUND_BYTES = 64 * 1024 * 1024
"""For the scripts of all shards together: a quarter of the buffer that Redis allows a replica."""
_LEAST_BYTES = 64 * 1024
_FIRST_SHARE = 10
_ROW_BYTES = 2_048.0
"""About the most that one changed item adds to a merge."""


class BatchLimit:
    """The byte budget shrinks fast when Redis refuses a round of scripts, and grows back as they succeed."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._by_commit = max(batch_size // _FIRST_SHARE, 1)
        self._by_merge = batch_size
        """How many messages fit the budget, going by the last of each."""
        self._budget = ROUND_BYTES
        self._bytes_per_row = _ROW_BYTES
        self._unmerged_messages = 0

    @property
    def messages(self) -> int:
        return min(self._by_commit, self._by_merge, self._batch_size)

    def stored(self, messages: int, size: int) -> None:
        self._unmerged_messages += messages
        self._grow_budget(size)
        if 2 * messages >= self.messages:
            self._by_commit = min(self._fitting(messages, size), 4 * self.messages)

    def must_merge(self, changed_rows: int) -> bool:
        return changed_rows * self._bytes_per_row > self._budget

    def merged(self, changed_rows: int, size: int) -> None:
        self._grow_budget(size)
        if 2 * self._unmerged_messages >= self.messages:
            self._by_merge = self._fitting(self._unmerged_messages, size)
        self._bytes_per_row, self._unmerged_messages = min(size / max(changed_rows, 1), _ROW_BYTES), 0

    def refused(self, size: int) -> None:
        if size > _LEAST_BYTES:
            self._budget = max(size // 4, _LEAST_BYTES)
            self._by_commit = self._by_merge = self._fitting(self.messages, size)
        self._unmerged_messages = 0

    def _grow_budget(self, size: int) -> None:
        if 2 * size > self._budget:
            self._budget = min(self._budget * 5 // 4, ROUND_BYTES)

    def _fitting(self, messages: int, size: int) -> int:
        """Aim 25% under the budget, since batches vary."""
        return max(3 * messages * self._budget // (4 * max(size, 1)), 1)

"""How many messages to take at once and how many rows to leave unmerged, so that Redis takes what we send."""

ROUND_BYTES = 64 * 1024 * 1024
"""For the scripts of all shards together: a quarter of the buffer that Redis allows a replica."""
_LEAST_BYTES = 64 * 1024
_FIRST_SHARE = 10


class BatchLimit:
    """The byte budget shrinks fast when Redis refuses a round of scripts, and grows back as they succeed."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self.messages = max(batch_size // _FIRST_SHARE, 1)
        self._budget = ROUND_BYTES
        self._bytes_per_row = 0.0
        self._unmerged_messages = 0

    def stored(self, messages: int, size: int) -> None:
        self._unmerged_messages += messages
        if 2 * size > self._budget:
            self._budget = min(self._budget * 5 // 4, ROUND_BYTES)
        if 2 * messages >= self.messages:
            self._fit(messages, size, most=2 * self.messages)

    def refused(self, messages: int, size: int) -> None:
        if size > _LEAST_BYTES:
            self._budget = max(size // 4, _LEAST_BYTES)
            self._fit(messages, size, most=self.messages)

    def must_merge(self, changed_rows: int) -> bool:
        return changed_rows * self._bytes_per_row > self._budget

    def merged(self, changed_rows: int, size: int) -> None:
        if size > 2 * self._budget:
            self._fit(self._unmerged_messages, size, most=self.messages)
        self._bytes_per_row, self._unmerged_messages = size / max(changed_rows, 1_000), 0

    def merge_refused(self, size: int) -> None:
        self.refused(self._unmerged_messages, size)
        self._unmerged_messages = 0

    def _fit(self, messages: int, size: int, most: int) -> None:
        """Aim 25% under the budget, since batches vary."""
        fitting = 3 * messages * self._budget // (4 * max(size, 1))
        self.messages = min(max(fitting, 1), most, self._batch_size)

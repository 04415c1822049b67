"""How many messages to take at once, so that commits stay at a size that Redis takes."""

MOST_COMMIT_BYTES = 64 * 1024 * 1024
"""A quarter of the buffer that Redis allows a replica. A replica that overflows it is disconnected."""
_LEAST_COMMIT_BYTES = 64 * 1024


class BatchLimit:
    """The byte budget shrinks fast when Redis refuses a commit, and grows back as commits succeed."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = self.messages = batch_size
        self.commit_bytes = MOST_COMMIT_BYTES

    def stored(self, messages: int, size: int) -> None:
        if 2 * size > self.commit_bytes:
            self.commit_bytes = min(self.commit_bytes * 5 // 4, MOST_COMMIT_BYTES)
        if 2 * messages >= self.messages:
            self._fit(messages, size)

    def over_budget(self, messages: int, size: int) -> None:
        self._fit(messages, size)

    def refused(self, messages: int, size: int) -> None:
        if size > _LEAST_COMMIT_BYTES:
            self.commit_bytes = max(size // 4, _LEAST_COMMIT_BYTES)
            self._fit(messages, size)

    def _fit(self, messages: int, size: int) -> None:
        """Aim 25% under the budget, since batches vary and one that exceeds it must be learned again."""
        fitting = 3 * messages * self.commit_bytes // (4 * max(size, 1))
        self.messages = min(max(fitting, 1), self._batch_size)

"""When to merge the items, or take in others' merges. Either handles each changed row once, so waiting saves work."""

import time

_PAUSE_WHEN_BEHIND, _PAUSE_WHEN_LIVE = 8.0, 3.0
"""In multiples of the time that it last took, so that it gets a bounded share of a consumer's time."""
_LONGEST_LIVE_PAUSE = 1.0


class Pacing:
    def __init__(self) -> None:
        self._done_at = self._cost = 0.0

    def done(self, started: float) -> None:
        self._done_at = time.monotonic()
        self._cost = self._done_at - started

    def seconds_left(self, can_wait: bool) -> float:
        pause = _PAUSE_WHEN_BEHIND * self._cost if can_wait else min(_PAUSE_WHEN_LIVE * self._cost, _LONGEST_LIVE_PAUSE)
        return self._done_at + pause - time.monotonic()

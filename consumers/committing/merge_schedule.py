"""When to merge the items. A merge writes each changed row once, so waiting longer makes each event cheaper."""

import time

_PAUSE_WHEN_BEHIND, _PAUSE_WHEN_LIVE = 6.0, 3.0
"""In multiples of the time that the last merge took, so that merging takes a bounded share of a consumer's time."""
_LONGEST_LIVE_PAUSE = 1.0


class MergeSchedule:
    def __init__(self) -> None:
        self._merged_at = self._cost = 0.0

    def merged(self, started: float) -> None:
        self._merged_at = time.monotonic()
        self._cost = self._merged_at - started

    def seconds_left(self, is_behind: bool) -> float:
        live_pause = min(_PAUSE_WHEN_LIVE * self._cost, _LONGEST_LIVE_PAUSE)
        return self._merged_at + (_PAUSE_WHEN_BEHIND * self._cost if is_behind else live_pause) - time.monotonic()

    def is_due(self, is_behind: bool) -> bool:
        return self.seconds_left(is_behind) <= 0

"""Refusing a compacted event topic, which keeps only each user's last event."""

import logging
import time
from contextlib import suppress

from stream_rec.errors import BrokerUnavailable, StreamRecError
from stream_rec.kafka.topics import Topics

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 10.0


class CompactionGuard:
    def __init__(self, topics: Topics, skip_expired: bool) -> None:
        self._topics = topics
        self._skip_expired = skip_expired
        self._with_gaps: set[str] = set()
        self._recheck_at = 0.0
        self._warned: set[str] = set()

    def check_at_start(self, topic: str) -> None:
        if not self._knows_policy(topic) and not self._topics.embedded:
            log.warning("Cannot check that %s is not compacted. Grant the DescribeConfigs right on it.", topic)

    def note_gap(self, topic: str) -> None:
        """Offsets were skipped. Transactions leave gaps too, so only the topic's policy tells the cause."""
        self._with_gaps.add(topic)

    def check_gaps(self) -> None:
        if not self._with_gaps or time.monotonic() < self._recheck_at:
            return
        self._recheck_at = time.monotonic() + _RECHECK_SECONDS
        with suppress(BrokerUnavailable):
            for topic in sorted(self._with_gaps):
                if not self._knows_policy(topic):
                    self._warn_once(
                        f"The offsets of {topic} have gaps. Unless its producers use transactions, it is compacted "
                        "and drops events. Check that its cleanup.policy is delete."
                    )
                self._with_gaps.remove(topic)

    def _knows_policy(self, topic: str) -> bool:
        """Raises if the topic is compacted."""
        compacted = self._topics.is_compacted(topic)
        if compacted:
            problem = f"The topic {topic} is compacted, so Kafka drops all but the last event of each user."
            if not self._skip_expired:
                raise StreamRecError(
                    f"{problem} Set its cleanup.policy to delete, or pass --skip-expired to learn what is left."
                )
            self._warn_once(f"{problem} Learning what is left.")
        return compacted is not None

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

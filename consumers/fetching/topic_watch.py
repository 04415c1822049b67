"""Noticing that a topic may have been recreated. If the new one is longer, the Kafka client says nothing."""

import time

from consumers.fetching.fingerprints import topic_checksum
from stream_rec.errors import BrokerUnavailable
from stream_rec.kafka.topics import Topics

_TRUST_SECONDS = 0.7
"""Less than the client's pause after a failed fetch, which any recreation of a topic causes."""
_ANSWER_SECONDS = 0.5
_RETRY_SECONDS = 10.0


class TopicWatch:
    """Watches the topic's id. Where the broker gives none, any pause in fetching counts as a possible recreation."""

    def __init__(self, topics: Topics, topic: str) -> None:
        self._topics = topics
        self._topic = topic
        self._trusted_at = 0.0
        self._ask_at = 0.0
        self._changed = False
        self.checksum = 0
        """The checksum of the topic's id, or zero if the broker gives none."""

    def refresh(self, timeout: float | None = None) -> None:
        asked_at = time.monotonic()
        checksum = topic_checksum(self._topics.topic_id(self._topic, timeout))
        self._changed |= self.checksum not in (0, checksum)
        self.checksum = checksum
        if checksum:
            self._trusted_at = asked_at

    def may_be_recreated(self, has_messages: bool) -> bool:
        """Call after each fetch. An idle consumer asks for the id early, so that the next event need not wait."""
        now = time.monotonic()
        if now - self._trusted_at > _TRUST_SECONDS / (1 if has_messages else 2) and now >= self._ask_at:
            try:
                self.refresh(_ANSWER_SECONDS)
            except BrokerUnavailable:
                self._ask_at = time.monotonic() + _RETRY_SECONDS
        changed, self._changed = self._changed, False
        silent = has_messages and now - self._trusted_at > _TRUST_SECONDS
        if has_messages and (not self.checksum or now < self._ask_at):
            self._trusted_at = now
        return changed or silent

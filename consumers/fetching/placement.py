"""Where to start reading a partition, given what Redis says and what the broker still has."""

import logging

from consumers.fetching.divergence import PartitionLog, find_divergence, is_intact
from consumers.fetching.fingerprints import was_learned
from stream_rec.errors import BrokerUnavailable, StreamRecError
from stream_rec.store.commit.offsets import Position

logger = logging.getLogger(__name__)


def resume_position(log: PartitionLog, stored: Position | None, learned_before: bool, skip_expired: bool) -> Position:
    """The position at which to resume the partition. Raises where resuming would lose or repeat events.

    With nothing `stored`, `learned_before` tells an emptied Redis from a first start.
    """
    if stored is None and not learned_before:
        if log.start:
            logger.warning("Starting %s at its earliest event, offset %d. Older ones had expired.", log.name, log.start)
        position = Position(log.start)
    else:
        position = stored or Position(0)
        if not is_intact(log, position):
            position = _step_back(log, position, skip_expired)
    if position.offset < log.start:
        if not skip_expired:
            loss = "before they were learned" if stored else "and Redis has lost what was learned from them"
            raise StreamRecError(
                f"Offsets {position.offset} to {log.start - 1} of {log.name} expired {loss}. Run "
                "`stream-rec restore` with a later backup, or pass --skip-expired to go on from what is left."
            )
        logger.warning("Skipping expired offsets %d to %d of %s.", position.offset, log.start - 1, log.name)
        position = position._replace(offset=log.start)
    return position._replace(topic_checksum=log.topic_checksum)


def resume_catalog(log: PartitionLog, stored: Position | None) -> Position:
    """Compaction may have dropped what was learned. Applying a change again does no harm, so in doubt start over."""
    is_same_log = stored and stored.offset <= log.end and stored.topic_checksum in (0, log.topic_checksum)
    if not (
        stored
        and is_same_log
        and all(was_learned(stored, each) for each in log.first(1, stored.last_offset, stored.offset))
    ):
        stored = Position(log.start)
    return stored._replace(offset=max(stored.offset, log.start), topic_checksum=log.topic_checksum)


def _step_back(log: PartitionLog, stored: Position, skip_expired: bool) -> Position:
    if stored.offset > log.end and log.has_open_transaction():
        # The lost tail may be just the commit marker. Then the transaction was learned, and will become visible again.
        raise BrokerUnavailable(f"{log.name} has lost its last messages, and waits for an open transaction to end.")
    position, certain = find_divergence(log, stored)
    if not certain and not skip_expired:
        raise StreamRecError(
            f"{log.name} was truncated, copied or recreated, and its timestamps do not tell which of its events were "
            "learned. Run `stream-rec restore` with a backup that matches it, or pass --skip-expired to go on from "
            f"offset {position.offset}, which learns nothing twice but may skip new events."
        )
    logger.warning(
        "%s was truncated or recreated after it was learned up to offset %d. Going on from offset %d.",
        *(log.name, stored.offset, position.offset),
    )
    return position

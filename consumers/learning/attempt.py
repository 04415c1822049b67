"""What one attempt to learn a batch starts from."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_rec.store.commit.progress import Taken
from stream_rec.store.keys import SIDES, Side


class Attempt(NamedTuple):
    learned_until: float
    """Every message that reached the topic before this time is known to be in Redis."""
    taken: Mapping[Side, Taken] = dict.fromkeys(SIDES, Taken())
    """What the shards have of the batch already, after a crash, a failover or an earlier attempt."""
    number: int = 1

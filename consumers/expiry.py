"""Dropping what was kept only for messages that might still come: event ids, and visitors' held events.

The wall clock alone cannot say when. In a backlog, one partition may be days behind another.
"""

from stream_rec.store.commit import Commit
from stream_rec.store.connection import CHUNK
from stream_rec.store.replica import Replica
from stream_rec.store.visitors import Visitor


def drop_expired(replica: Replica, learned_until: float) -> None:
    """Every message that reached the topic before `learned_until` is in Redis."""
    keys, settings = replica.store.keys, replica.mirror.manifest.settings
    ids_before = learned_until - settings.event_id_seconds
    with replica.store.client() as client:
        reads = client.pipeline(transaction=False).zcount(keys.held_until, "-inf", learned_until)
        for event_ids in keys.all_event_ids(settings):
            reads.zcount(event_ids, "-inf", ids_before)
        if not any(reads.execute()):
            return
    with replica.turn.held():
        replica.sync()
        with replica.store.client() as client:
            due = client.zrangebyscore(keys.held_until, "-inf", learned_until, start=0, num=CHUNK)
        commit, slots = Commit(), replica.users.load_keys(due)
        for slot in slots.tolist():
            visitor = replica.users.visitors.setdefault(slot, Visitor())
            visitor.held = visitor.held[:0]
        commit.users.read.append(slots)
        commit.users.visitors.update(slots.tolist())
        commit.repeats.forget_ids_before = ids_before
        replica.commit(commit)

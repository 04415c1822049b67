"""Dropping what was kept only for messages that might still come: event ids, and visitors' held events.

The wall clock alone cannot say when. In a backlog, one partition may be days behind another.
"""

from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.working_copy import WorkingCopy
from stream_rec.store.connection import CHUNK
from stream_rec.store.users.visitors import Visitor


def drop_expired(working_copy: WorkingCopy, learned_until: float) -> None:
    """Every message that reached the topic before `learned_until` is in Redis."""
    keys, settings = working_copy.store.keys, working_copy.settings
    ids_before = learned_until - settings.event_id_seconds
    with working_copy.store.client() as client:
        reads = client.pipeline(transaction=False).zcount(keys.held_until, "-inf", learned_until)
        for event_ids in keys.all_event_ids(settings):
            reads.zcount(event_ids, "-inf", ids_before)
        if not any(reads.execute()):
            return
    with working_copy.lease.held():
        working_copy.sync()
        with working_copy.store.client() as client:
            due = client.zrangebyscore(keys.held_until, "-inf", learned_until, start=0, num=CHUNK)
        commit, slots = Commit(), working_copy.users.load_keys(due)
        for slot in slots.tolist():
            visitor = working_copy.users.visitors.setdefault(slot, Visitor())
            visitor.held = visitor.held[:0]
        commit.users.read.append(slots)
        commit.users.visitors.update(slots.tolist())
        commit.repeats.forget_ids_before = ids_before
        working_copy.commit(commit)

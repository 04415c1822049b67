"""Dropping what was kept only for messages that might still come: event ids, verdicts, held events and receipts.

The wall clock alone cannot say when. In a backlog, one partition may be days behind another.
"""

from consumers.learning.attempt import Attempt
from consumers.learning.identities import Identities
from consumers.learning.transfers import RECEIPT_SECONDS, RECEIPTS_SINCE
from stream_rec.model.batch import NO_INDICES
from stream_rec.store.commit.repeats import UNCOUNTED_SECONDS
from stream_rec.store.commit.working_copy import Commit, WorkingCopy
from stream_rec.store.connection import CHUNK
from stream_rec.store.keys import SHARDS, ShardKeys
from stream_rec.store.routing import Command

_HAS_EXPIRED = """
for at, key in ipairs(KEYS) do
    if redis.call('ZCOUNT', key, '-inf', ARGV[at]) > 0 then return 1 end
end
"""


def drop_expired(working_copy: WorkingCopy, learned_until: float) -> None:
    """Every message that reached the topic before `learned_until` is in Redis."""
    store, settings, commit = working_copy.store, working_copy.settings, Commit(working_copy.store)

    def oldest_kept(keys: ShardKeys) -> dict[str, float]:
        ids = dict.fromkeys(keys.all_event_ids(settings), learned_until - settings.event_id_seconds)
        return ids | dict.fromkeys(keys.uncounted.values(), learned_until - UNCOUNTED_SECONDS)

    def reads(keys: ShardKeys) -> list[Command]:
        times = oldest_kept(keys)
        due = "ZRANGEBYSCORE", keys.expiring, "-inf", learned_until, "LIMIT", 0, CHUNK // SHARDS
        return [("EVAL", _HAS_EXPIRED, len(times), *times, *times.values()), due]

    users = []
    for shard, (has_expired, due) in enumerate(store.on_each(reads)):
        users += due
        for key, time in oldest_kept(store.keys[shard]).items() if has_expired else ():
            commit.scripts[shard].call("ZREMRANGEBYSCORE", key, "-inf", time)
        if due:
            commit.scripts[shard].call(
                "HSET", store.keys[shard].counts, RECEIPTS_SINCE, int(learned_until - RECEIPT_SECONDS)
            )
    if users:
        _settle(working_copy, users, learned_until)
        _release(working_copy, commit, users, learned_until)
    if commit.scripts:
        working_copy.commit(commit)


def _settle(working_copy: WorkingCopy, keys: list[bytes], learned_until: float) -> None:
    """A last check, in a commit of its own, since a copy may go only once its user has the event."""
    commit, slots = Commit(working_copy.store), working_copy.users.load_keys(keys)
    commit.users.read.append(slots)
    identities = Identities(working_copy, commit.users, Attempt(learned_until))
    for slot in slots.tolist():
        identities.settle(slot)
    identities.finish(NO_INDICES)
    working_copy.commit(commit)


def _release(working_copy: WorkingCopy, commit: Commit, keys: list[bytes], learned_until: float) -> None:
    cache = working_copy.users
    for slot in cache.load_keys(keys).tolist():
        if visitor := cache.visitors.get(slot):
            visitor.held = visitor.held[visitor.held["until"] > learned_until]
        receipts = cache.receipts.get(slot, {}).items()
        cache.receipts[slot] = {name: (count, until) for name, (count, until) in receipts if until > learned_until}
        commit.users.detailed.add(slot)

"""Which of a batch's events count, and keeping each item's count in step with that."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from consumers.decoding.batch import DecodedBatch
from consumers.learning.attempt import Attempt
from stream_rec.model.batch import Indices, Mask
from stream_rec.model.state.rows import NONE
from stream_rec.store.commit import repeats
from stream_rec.store.commit.repeats import EventKey, Verdict
from stream_rec.store.commit.working_copy import Commit, WorkingCopy
from stream_rec.store.items.parts import shards_of
from stream_rec.store.keys import Side
from stream_rec.store.users.visitors import EventIndices


class Verdicts:
    """A user's shard decides. Where it has an event already, its earlier verdict stands."""

    def __init__(
        self, working_copy: WorkingCopy, batch: DecodedBatch, attempt: Attempt, users: Indices, items: Indices
    ) -> None:
        """`users` and `items` are the slots and rows that the events name."""
        self._working_copy, self._batch, self._attempt = working_copy, batch, attempt
        self._users, self._items = users, items
        self.shards: dict[Side, Indices] = {
            "users": working_copy.users.shards[users],
            "items": shards_of(working_copy.names.table.keys[items]),
        }
        self.lacking: dict[Side, Mask] = {
            side: ~attempt.taken[side].mask(shards, batch.partition_ids, batch.offsets)
            for side, shards in self.shards.items()
        }
        """Whether the shard of each event's user, and that of its item, has yet to take it."""
        self.values = np.full(len(users), Verdict.COUNTED, np.uint8)
        self.repeated_commands: set[int] = set()
        had = np.flatnonzero(~self.lacking["users"])
        for verdict in (Verdict.REPEATED, Verdict.ERASED) if len(had) else ():
            self.values[had[self._recorded("users", had, verdict)]] = verdict

    @property
    def counted(self) -> Mask:
        return np.asarray(self.values == Verdict.COUNTED)

    def find_repeats(self, commit: Commit) -> None:
        self._find_repeated_retries(commit)
        working_copy, batch, settings = self._working_copy, self._batch, self._working_copy.settings
        user_keys, is_open = working_copy.users.keys, self.lacking["users"] & self.counted
        keys = {
            index: EventKey.of(user_keys[self._users[index]], str(event_id), str(event["item_id"]), batch.types[index])
            for index, event in batch.rare.items()
            if (event_id := event.get("event_id")) is not None and is_open[index]
        }
        if not keys:
            return
        known = repeats.first_arrivals(working_copy.store, list(keys.values()), working_copy.has_untyped_ids)
        seen, new = dict(known), {}
        for index, key in keys.items():
            if key in seen and batch.arrivals[index] - seen[key] <= settings.event_id_seconds:
                self.values[index] = Verdict.REPEATED
            else:
                seen[key] = new[key] = batch.arrivals[index]
        repeats.remember_ids(commit.scripts, new, known, settings.event_id_count)

    def record(self, commit: Commit) -> bool:
        """Returns whether an item had an event with another verdict, and so had its count corrected."""
        counted, places = self.counted, defaultdict[int, dict[bytes, bool]](dict)
        for index in np.flatnonzero(self.lacking["users"] & ~counted).tolist():
            places[int(self.shards["users"][index])][self._place(index, self.values[index])] = True
        for shard, own in places.items():
            repeats.queue_uncounted(commit.scripts[shard], "users", own)
        reaches_item = self._batch.trains & (self._items != NONE)
        self._note_for_items(np.flatnonzero(reaches_item & self.lacking["items"] & ~counted), counted)
        judged_again = np.flatnonzero(reaches_item & self.lacking["users"] & ~self.lacking["items"])
        if not len(judged_again):
            return False
        overturned = judged_again[self._recorded("items", judged_again, Verdict.REPEATED) == counted[judged_again]]
        self._note_for_items(overturned, counted)
        for index in overturned.tolist():
            self._working_copy.model.item_table.to_change(self._items[index])["events"] += 1 if counted[index] else -1
        return bool(len(overturned))

    def _find_repeated_retries(self, commit: Commit) -> None:
        """The first copy of a dead letter that is sent again takes the letter's place, and so is known later too."""
        claims = [repeats.retry_claim(letter, *origin[:2]) for letter, origin, *_ in self._batch.retries]
        if not claims:
            return
        store, taken = self._working_copy.store, self._attempt.taken["users"]
        retryable = repeats.still_retryable(store, [*claims, *(retry.letter for retry in self._batch.retries)])
        for claim, (letter, origin, events, commands) in zip(claims, self._batch.retries, strict=True):
            if letter in retryable and not taken.has(shard := repeats.letter_shard(letter), origin):
                retryable.remove(letter)
                script = commit.scripts[shard]
                repeats.remember(script, script.keys.retryable, {claim: origin.arrival}, repeats.RETRYABLE_LETTERS)
                script.call("ZREM", script.keys.retryable, letter)
            elif claim not in retryable:
                self.values[[index for index in events if self.lacking["users"][index]]] = Verdict.REPEATED
                self.repeated_commands.update(commands)

    def _note_for_items(self, indices: Iterable[int], counted: Mask) -> None:
        """The items' side need not know why an event did not count."""
        for index in indices:
            uncounted = self._working_copy.unmerged.uncounted[int(self.shards["items"][index])]
            uncounted[self._place(index, Verdict.REPEATED)] = not counted[index]

    def _recorded(self, side: Side, indices: EventIndices, verdict: Verdict) -> Mask:
        asked, by_shard = [self._place(index, verdict) for index in indices.tolist()], defaultdict(list)
        for shard, place in zip(self.shards[side][indices].tolist(), asked, strict=True):
            by_shard[shard].append(place)
        found = dict.fromkeys(repeats.read_uncounted(self._working_copy.store, side, by_shard), True)
        for unmerged in self._working_copy.unmerged.uncounted.values() if side == "items" else ():
            found |= unmerged
        return np.array([found.get(place, False) for place in asked], bool)

    def _place(self, index: int, verdict: int) -> bytes:
        partition_id, offset, _ = self._batch.origin(index)
        return repeats.event_place(partition_id, offset, self._numbers[index], verdict)

    @cached_property
    def _numbers(self) -> list[int]:
        """Each event's place among those that its message yields."""
        batch, places = self._batch, np.arange(len(self.values))
        is_first = (np.diff(batch.offsets, prepend=-1) != 0) | (np.diff(batch.partition_ids, prepend=0) != 0)
        return list((places - np.maximum.accumulate(places * is_first)).tolist())

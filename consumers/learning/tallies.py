"""Counting a batch's messages. Each counts in one shard, with whose offset it is committed."""

from collections import Counter, defaultdict
from itertools import compress

import numpy as np

from consumers.decoding.batch import DecodedBatch
from consumers.learning.attempt import Attempt
from consumers.learning.verdicts import Verdicts
from stream_rec.contracts.list_ids import read_list_id
from stream_rec.store.commit import repeats
from stream_rec.store.commit.working_copy import Commit, WorkingCopy
from stream_rec.store.figures.ab_tests import COUNTED_AS, AbTallies
from stream_rec.store.keys import HOME, SHARDS

Tally = Counter[tuple[str, str]]
"""Messages by type and outcome."""

_SHOWN = ("cause", "topic", "partition", "offset", "time")
"""Of a dead letter. Its value stays out of Redis, since it may name a user who is later erased."""


def count_messages(
    working_copy: WorkingCopy, batch: DecodedBatch, attempt: Attempt, verdicts: Verdicts, commit: Commit
) -> Tally:
    """Queue the counts, and return them by type."""
    lacking, shards, tally = verdicts.lacking["users"], verdicts.shards["users"], Tally()
    counts = {outcome: np.zeros(SHARDS, int) for outcome in ("learned", "skipped", "rejected")}
    for outcome, chosen in (("learned", lacking & verdicts.counted), ("skipped", lacking & ~verdicts.counted)):
        counts[outcome] += np.bincount(shards[chosen], minlength=SHARDS)
        if chosen.any():
            types = batch.type_counts if chosen.all() else Counter(compress(batch.types, chosen.tolist()))
            tally.update({(name, outcome): count for name, count in types.items()})
    for name, places in batch.passed_over.items():
        if places:
            partition_ids, offsets = np.array(places).T
            own = partition_ids % SHARDS
            own = own[~attempt.taken["users"].mask(own, partition_ids, offsets)]
            counts["skipped"] += np.bincount(own, minlength=SHARDS)
            tally[name, "skipped"] += len(own)
    for shard, count in _note_letters(working_copy, batch, attempt, commit).items():
        counts["rejected"][shard] = count
        tally["invalid", "rejected"] += count
    for outcome, by_shard in counts.items():
        for shard in np.flatnonzero(by_shard).tolist():
            commit.scripts[shard].call("HINCRBY", commit.scripts[shard].keys.counts, outcome, int(by_shard[shard]))
    _note_lists(working_copy, batch, verdicts, commit)
    return tally


def _note_letters(working_copy: WorkingCopy, batch: DecodedBatch, attempt: Attempt, commit: Commit) -> Counter[int]:
    rejected, retryable = Counter[int](), defaultdict[int, dict[str, float]](dict)
    for letter in batch.letters:
        if not attempt.taken["users"].has(shard := repeats.letter_shard(letter.id), letter.origin):
            rejected[shard] += 1
            if letter.id in batch.retryable:
                retryable[shard][letter.id] = letter.time
    for shard, times in retryable.items():
        repeats.remember(commit.scripts[shard], commit.scripts[shard].keys.retryable, times, repeats.RETRYABLE_LETTERS)
    new = [letter for letter in batch.letters[::-1] if not attempt.taken["items"].has(HOME, letter.origin)]
    working_copy.unmerged.add_rejects({name: getattr(letter, name) for name in _SHOWN} for letter in new)
    return rejected


def _note_lists(working_copy: WorkingCopy, batch: DecodedBatch, verdicts: Verdicts, commit: Commit) -> None:
    counts, by_shard = verdicts.lacking["users"] & verdicts.counted, defaultdict[int, AbTallies](AbTallies)
    for index, event in batch.rare.items():
        list_id = event.get("list_id") if batch.types[index] in COUNTED_AS and counts[index] else None
        if list_id and (served := read_list_id(working_copy.list_keys, list_id)):
            by_shard[int(verdicts.shards["users"][index])].add(served, batch.types[index])
    for shard, tallies in by_shard.items():
        tallies.queue(commit.scripts[shard])

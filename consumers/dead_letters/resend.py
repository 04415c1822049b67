"""Sending dead letters again, once the settings accept them."""

import json
from contextlib import closing
from itertools import islice

from consumers.dead_letters import retries
from consumers.dead_letters.queue import DeadLetter, DeadLetterQueue
from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import decode, key_of
from stream_rec.errors import Rejected
from stream_rec.kafka.publisher import KeyedMessage
from stream_rec.settings import Settings
from stream_rec.sources.decoder import SourceDecoders
from stream_rec.sources.mapper import check_all
from stream_rec.store.commit.repeats import still_retryable
from stream_rec.store.connection import Store
from stream_rec.writing.writer import Writer


def send_again(queue: DeadLetterQueue, settings: Settings) -> tuple[int, int]:
    """Return how many were sent and how many are still refused. A letter is learned once, however often it is sent."""
    store = Store(settings)
    manifest, letters = store.manifest(), queue.read()
    sent = refused = 0
    known = settings.consumed_topics  # A letter from a source that these settings lack is not ours to read.
    with closing(Writer(settings, store)) as writer, closing(SourceDecoders(settings)) as sources:
        while manifest and (some := list(islice(letters, limits.BATCH_LENGTH))):
            waiting = still_retryable(store, [letter.id for letter in some])
            retried = [
                _prepare_retry(letter, manifest.settings, sources) if letter.topic in known else None
                for letter in some
                if letter.id in waiting
            ]
            writer.write(list(filter(None, retried)))
            refused += retried.count(None)
            sent += len(retried) - retried.count(None)
    return sent, refused


def _prepare_retry(letter: DeadLetter, rules: EventRules, sources: SourceDecoders) -> KeyedMessage | None:
    try:
        if source := sources.get(letter.topic):
            made = check_all(source.decode(*letter.contents, rules), rules)
            return key_of(made[0]) if made else letter.id.encode(), retries.wrap(letter)
        if "user_id" not in (event := decode(letter.contents[0])):
            return None
        # Write out the original time, or the event would take the time of its new arrival.
        _, _, _, event["timestamp"], *_ = rules.interpret(event, letter.time)
    except Rejected:
        return None
    event["dead_letter"] = letter.id
    event.pop("replay", None)
    return str(event["user_id"]).encode(), json.dumps(event).encode()

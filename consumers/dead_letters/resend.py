"""Sending dead letters again, once the settings accept them."""

import json
from contextlib import closing
from itertools import islice

from consumers.dead_letters.queue import DeadLetter, DeadLetterQueue
from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import decode
from stream_rec.errors import Rejected
from stream_rec.kafka.publisher import KeyedMessage
from stream_rec.settings import Settings
from stream_rec.store.commit.repeats import still_retryable
from stream_rec.store.connection import Store
from stream_rec.writing.writer import Writer


def send_again(queue: DeadLetterQueue, settings: Settings) -> tuple[int, int]:
    """Return how many were sent and how many are still refused. A letter is learned once, however often it is sent."""
    store = Store(settings)
    manifest, letters = store.manifest(), queue.read()
    sent = refused = 0
    with closing(Writer(settings, store)) as writer:
        while manifest and (some := list(islice(letters, limits.BATCH_LENGTH))):
            waiting = still_retryable(store, [letter.id for letter in some])
            retried = [_prepare_retry(letter, manifest.settings) for letter in some if letter.id in waiting]
            writer.write(list(filter(None, retried)))
            refused += retried.count(None)
            sent += len(retried) - retried.count(None)
    return sent, refused


def _prepare_retry(letter: DeadLetter, rules: EventRules) -> KeyedMessage | None:
    event = decode(letter.value.encode())
    assert "user_id" in event, "only an event is ever refused by the settings"
    try:
        # Write out the original time, or the event would take the time of its new arrival.
        _, _, _, event["timestamp"], *_ = rules.interpret(event, letter.time)
    except Rejected:
        return None
    event["dead_letter"] = letter.id
    event.pop("replay", None)
    return str(event["user_id"]).encode(), json.dumps(event).encode()

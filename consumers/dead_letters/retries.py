"""A source's dead letter goes again whole, on our own topic, so that all that it yields counts together."""

import json

from consumers.dead_letters.queue import DeadLetter
from stream_rec.errors import Rejected

OPENING = b'{"retry": '


def wrap(letter: DeadLetter) -> bytes:
    return OPENING + letter.encode() + b"}"


def unwrap(value: bytes) -> DeadLetter:
    try:
        letter = DeadLetter(**json.loads(value)["retry"])
        if isinstance(letter.id, str) and isinstance(letter.topic, str) and letter.time > 0 and letter.contents:
            return letter
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise Rejected("retry: is not a dead letter")

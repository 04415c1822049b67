"""Checking a batch of events by a model's rules."""

import time
from collections.abc import Sequence

from stream_rec.contracts.event_rules import EventMeaning, EventRules
from stream_rec.contracts.events import Interaction
from stream_rec.errors import Rejected


class BadEntry(Rejected):
    """One rejected entry of a request. `location` is its path in the request."""

    def __init__(self, cause: object, *location: str | int) -> None:
        super().__init__(str(cause))
        self.location = location


def interpret_all(rules: EventRules, events: Sequence[Interaction], *field: str) -> list[EventMeaning]:
    now, meanings = time.time(), list[EventMeaning]()
    try:
        meanings.extend(rules.interpret(event, now) for event in events)
    except Rejected as error:
        raise BadEntry(error, *field, len(meanings)) from None
    return meanings

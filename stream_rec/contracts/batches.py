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


class BadParameter(BadEntry):
    """A list's parameter that does not fit the others, or the catalogue."""

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.location))}: {self.args[0]}"


def interpret_all(rules: EventRules, events: Sequence[Interaction], *field: str) -> list[EventMeaning]:
    now, meanings = time.time(), list[EventMeaning]()
    try:
        meanings.extend(rules.interpret(event, now) for event in events)
    except Rejected as error:
        raise BadEntry(error, *field, len(meanings)) from None
    return meanings

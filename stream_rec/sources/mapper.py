"""What a source's mapping makes of one message. Consumers, the service and the readers of files all use this."""

import math
import time
from collections.abc import Callable
from typing import Any, cast

from pydantic import ValidationError

from stream_rec.config.sources import EVENT_FIELDS, Source
from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import TAKEN_BACK_BY, EventRules, spelling_of
from stream_rec.contracts.events import EVENT, TopicEvent
from stream_rec.contracts.messages import Yield
from stream_rec.errors import Rejected, describe
from stream_rec.sources.item_changes import ItemChanges, plain
from stream_rec.sources.paths import Getter, compile_path, holds

NO_ITEM = "(none)"
"""The item of a sign-in, which concerns none."""
_OWN_HANDLING = ("user_id", "anonymous_id", "item_id", "type", "event_id", "quantity")
_MAY_NAME_NO_ITEM = (*TAKEN_BACK_BY.values(), "impression")
"""A refund of a whole order often names only the order, and a list may be empty."""


def _nothing(_message: Any, _line: Any) -> None:
    return None


class Mapper:
    """Safe to share between threads."""

    def __init__(self, source: Source) -> None:
        self.source = source

        def getter(path: str, has_lines: bool = False) -> Getter:
            return compile_path(path, has_lines) if path else _nothing

        self._batch, self._when, self._each = map(getter, (source.batch, source.when, source.each))
        self._items = ItemChanges(source) if source.yields == "items" else None
        paths = source.fields or {name: name for name in EVENT_FIELDS if not (name == "type" and source.type)}
        own = (getter(paths.get(name, ""), bool(source.each)) for name in _OWN_HANDLING)
        self._user, self._visitor, self._item, self._type, self._event_id, self._quantity = own
        self._copied = [
            (name, getter(path, bool(source.each)))
            for name, path in paths.items()
            if path and name not in _OWN_HANDLING
        ]
        self._renamed = {spelled: ours for name, ours in source.types.items() for spelled in (name, spelling_of(name))}
        self._is_typed = bool(paths.get("type"))

    def map(self, message: Any, rules: EventRules, key: Callable[[], Any] = lambda: None) -> list[Yield]:
        """Empty if the message does not concern us. Raises `Rejected` if any part of it is bad.

        A tombstone is None. `key` gives the message's key, decoded.
        """
        if message is None:
            return [*self._items.tombstone(key())] if self._items else []
        if type(message) is not dict:
            raise Rejected("the message is not an object")
        if type(parts := self._batch(message, None)) is list:
            return [made for part in _few(parts) for made in self._map_one(part, rules, key)]
        return self._map_one(message, rules, key)

    def _map_one(self, message: Any, rules: EventRules, key: Callable[[], Any]) -> list[Yield]:
        if type(message) is not dict:
            raise Rejected("a member of the batch is not an object")
        if self._when is not _nothing and not holds(self._when(message, None)):
            return []
        found = self._each(message, None)
        lines = (_few(found) or [None]) if type(found) is list else [found]
        if self._items:
            return [self._items.change(message, line if self.source.each else message, key()) for line in lines]
        made: list[Yield] = []
        lacking = None
        for place, line in enumerate(lines):
            if (kind := self._type_of(message, line, rules)) is None:
                continue
            if kind == "sign_in":
                return self._sign_in(message, line)
            if holds(item := self._item(message, line)):
                made.append(self._event(message, line, place, kind, item, rules))
            else:
                lacking = kind  # Such as a line for shipping.
        if lacking is not None and not made and lacking not in _MAY_NAME_NO_ITEM:
            raise Rejected(f"item_id: {self._missing('item_id')}")
        return made

    def _type_of(self, message: Any, line: Any, rules: EventRules) -> str | None:
        """None for a type that does not concern us. Empty if the event has none, as a rating need not."""
        if not self._is_typed:
            return self.source.type or ""
        given = self._type(message, line)
        if type(given) is not str or not given:
            if not holds(given):
                return None if self._renamed else ""
            given = str(given)
        if self._renamed:
            return self._renamed.get(given) or self._renamed.get(spelling_of(given)) or None
        try:
            return rules.event_type(given).name
        except Rejected:
            return None

    def _event(self, message: Any, line: Any, place: int, kind: str, item: Any, rules: EventRules) -> TopicEvent:
        event = {"item_id": item, "type": kind or None}
        for name, get in self._copied:
            if (value := get(message, line)) is not None and value is not False and value != "":
                event[name] = value
        if "list_id" in event:  # A tracker's own id of a list may be anything, and must not cost the event.
            event["list_id"] = str(event["list_id"])[: limits.ID_CHARACTERS]
        if holds(user := self._user(message, line)):
            event["user_id"] = user
            if self.source.events_sign_in and holds(visitor := self._visitor(message, line)) and visitor != user:
                event["anonymous_id"], event["guarded"] = visitor, True
        elif holds(visitor := self._visitor(message, line)):
            event["user_id"] = visitor
        else:
            raise Rejected(f"user_id: {self._missing('user_id')}")
        if holds(event_id := self._event_id(message, line)):
            # Two lines of an order may name one item.
            event["event_id"] = f"{event_id}/{place}" if place else str(event_id)
        if kind and (quantity := self._quantity(message, line)) != 1 and holds(quantity):
            event["type"], weight = rules.with_quantity(kind, _number(quantity))
            event.setdefault("weight", weight)
        return _checked(event)

    def _sign_in(self, message: Any, line: Any) -> list[Yield]:
        user, visitor = self._user(message, line), self._visitor(message, line)
        if not (holds(user) and holds(visitor)) or user == visitor:
            return []
        event = {"user_id": user, "anonymous_id": visitor, "guarded": True, "type": "sign_in", "item_id": NO_ITEM}
        when = dict(self._copied).get("timestamp", _nothing)(message, line)
        return [_checked(event | {"timestamp": when if holds(when) else None})]

    def _missing(self, field: str) -> str:
        return f"the message has nothing at `{self.source.fields.get(field, field)}`"


def check_all(made: list[Yield], rules: EventRules) -> list[Yield]:
    """Raise `Rejected` if a consumer with these rules would."""
    for each in made:
        if "user_id" in each:
            rules.interpret(each, time.time())
    return made


def _few(members: list[Any]) -> list[Any]:
    if len(members) > limits.BATCH_LENGTH:
        raise Rejected(f"the message has {len(members):,} lines, and the limit is {limits.BATCH_LENGTH:,}")
    return members


def _number(quantity: Any) -> float:
    try:
        if math.isfinite(number := float(quantity)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise Rejected("quantity: must be a number")


def _checked(event: dict[str, Any]) -> TopicEvent:
    try:
        return cast(TopicEvent, EVENT.validator.validate_python(event))
    except ValidationError:
        try:  # Most events need no converting, so that comes second.
            return EVENT.validate_python({name: plain(value) for name, value in event.items()})
        except ValidationError as error:
            raise Rejected(describe(error)) from None

"""The tree that a filter's SQL becomes. conditions_sql.py makes it, and query/conditions/ gives it meaning."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from stream_rec.contracts.times import read_time

Kind = Literal["number", "text", "boolean"]
OWN_FIELDS: dict[str, Kind] = {"categories": "text", "group_id": "text", "published_at": "number"}
"""The fields of an item that filters see beside its properties."""


class Node(NamedTuple):
    """`op` and its `args`:

    and, or, not            conditions
    =, <>, <, <=, >, >=     two values
    is null                 a value
    +, -, *, /, %           two values
    constant                a `Kind`, or None for NULL, and a tuple of members
    field, item, user       the name of a property of the candidate or of the anchor, or of an attribute
    param                   its name
    now                     nothing
    """

    op: str
    args: tuple[Any, ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            if isinstance(arg, Node):
                yield from arg.walk()


NULL = Node("constant", (None, ()))
ARITHMETIC = ("+", "-", "*", "/", "%")


def members_of(value: Any) -> tuple[Any, ...]:
    return () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)


def kind_of(value: Any) -> Kind:
    """A list is of its members' kind, and an empty one is text."""
    if isinstance(value, list | tuple):
        return kind_of(value[0]) if value else "text"
    return "text" if isinstance(value, str) else "boolean" if isinstance(value, bool) else "number"


def constant(value: Any) -> Node:
    return NULL if value is None else Node("constant", (kind_of(value), members_of(value)))


def seconds_of(text: str) -> float:
    with suppress(ValueError):
        if (seconds := read_time(text)) is not None:
            return seconds
    raise ValueError("compares a time with text that is not one. Write a time as '2024-01-31 09:00'")


@lru_cache(maxsize=2_048)
def parse(text: str) -> Node:
    """Raises ValueError with the cause."""
    from stream_rec.contracts.conditions_sql import read_sql  # The parser is slow to import, and seldom needed.

    return read_sql(text)

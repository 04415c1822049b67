"""Putting values in the place of a condition's names, and checking its types.

A bound condition depends on the catalogue alone. Its values are `constant`, arithmetic, and `column` with a name and a
`Kind`. `either` joins the comparisons of a property whose kind differs from item to item.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.conditions import ARITHMETIC, NULL, Kind, Node, constant, kind_of, seconds_of
from stream_rec.query.index.columns import Columns

_ANY: frozenset[Kind] = frozenset(("number", "text", "boolean"))
_IN_WORDS = {"number": "a number", "text": "text", "boolean": "true or false"}
_TIMES = {Node("now"), Node("field", ("published_at",)), Node("item", ("published_at",))}
_SHOWN_NAMES = 12


def check_name(columns: Columns, name: str) -> None:
    if not columns.kinds(name):
        names = columns.names()
        near = get_close_matches(name, names, 1) or [each for each in names if each.casefold() == name.casefold()]
        known = f"Did you mean `{near[0]}`?" if near else f"Some that exist: {', '.join(names[:_SHOWN_NAMES])}."
        raise ValueError(f"no item has the property `{name[:60]}`. {known}")


@dataclass
class Binder:
    """Its methods raise ValueError with the cause."""

    columns: Columns
    params: Mapping[str, Any]
    anchor: CatalogEntry
    attributes: Mapping[str, Any]
    now: float
    strict: bool = True
    """If not, a property that no item has, or none with a fitting kind, is NULL."""

    def bind(self, node: Node) -> Node:
        if node.op in ("and", "or", "not"):
            return Node(node.op, tuple(map(self.bind, node.args)))
        if node.op == "is null":
            (value,) = node.args
            return Node("and", tuple(Node(node.op, (self._as(kind, value),)) for kind in sorted(self._kinds(value))))
        left, right = self._with_times(*node.args), self._with_times(*node.args[::-1])
        kinds = self._kinds(left) & self._kinds(right)
        if not kinds:
            self._refuse(f"compares {self._in_words(left)} with {self._in_words(right)}", left, right)
        pairs = ((self._as(kind, left), self._as(kind, right)) for kind in sorted(kinds))
        return Node("either", tuple(Node(node.op, pair) for pair in pairs if NULL not in pair))

    def _with_times(self, value: Node, other: Node) -> Node:
        """Text that is compared with a time is read as one."""
        if _TIMES.isdisjoint(other.walk()) or (given := self._given(value)) is None or given.args[0] != "text":
            return value
        return value if value.op in ("item", "user") else constant([seconds_of(text) for text in given.args[1]])

    def _given(self, value: Node) -> Node | None:
        """The constant for a value that is the same for every item."""
        if value.op == "param":
            if value.args[0] not in self.params:
                raise ValueError(f"uses :{value.args[0]}, which is not in `params`")
            return constant(self.params.get(value.args[0]))
        if value.op == "user":
            return constant(self.attributes.get(value.args[0]))
        if value.op == "item":
            return constant(self.anchor.value_of(value.args[0]))
        return constant(self.now) if value.op == "now" else value if value.op == "constant" else None

    def _kinds(self, value: Node) -> frozenset[Kind]:
        """One user's or one anchor's odd value fails no request: it counts as NULL."""
        if value.op in ARITHMETIC:
            for term in value.args:
                given = self._given(term)
                if "number" not in self._kinds(term) or (term.op == "param" and given and len(given.args[1]) > 1):
                    self._refuse(f"does arithmetic on {self._in_words(term)}, and needs one number", term)
            return frozenset(["number"])
        if value.op in ("field", "item"):
            if self.strict:
                check_name(self.columns, value.args[0])
            return self.columns.kinds(value.args[0])
        given = self._given(value)
        assert given is not None
        return _ANY if value.op == "user" or not given.args[1] else frozenset([given.args[0]])

    def _as(self, kind: Kind, value: Node) -> Node:
        if value.op in ARITHMETIC:
            return Node(value.op, tuple(self._as("number", term) for term in value.args))
        given = self._given(value)
        if given is None:
            return Node("column", (value.args[0], kind))
        if given == NULL or (given.args[1] and kind_of(given.args[1]) != kind):
            return NULL
        return Node("constant", (kind, given.args[1]))

    def _refuse(self, cause: str, *values: Node) -> None:
        if self.strict or not any(value.op in ("field", "item") for value in values):
            raise ValueError(cause)

    def _in_words(self, value: Node) -> str:
        kinds = " or ".join(_IN_WORDS[kind] for kind in sorted(self._kinds(value)))
        prefix = {"field": "", "item": "item.", "param": ":"}.get(value.op)
        return kinds if prefix is None else f"`{prefix}{value.args[0][:60]}` ({kinds})"

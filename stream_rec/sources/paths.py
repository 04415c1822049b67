"""JMESPath expressions as functions of a message and one of its lines.

The library parses them all. It would take 5 µs to run each, so the plain kinds are turned into closures.
"""

from collections.abc import Callable
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

Getter = Callable[[Any, Any], Any]
Node = Any

LINE = "line"


def holds(value: Any) -> bool:
    """JMESPath's truth, in which zero is true."""
    return bool(value) or (value is not False and value == 0)


def compile_path(path: str, has_lines: bool) -> Getter:
    """With `has_lines`, the name `line` means the second argument. What a message lacks is None."""
    return _compiled(jmespath.compile(path).parsed, has_lines)


def _compiled(node: Node, has_lines: bool) -> Getter:
    kind, children = node["type"], node["children"]
    if names := _names(node):
        return _lookup(names[1:], True) if has_lines and names[0] == LINE else _lookup(names, False)
    if kind == "current":
        return lambda message, _line: message
    if kind in ("or_expression", "and_expression"):
        left, right = (_compiled(child, has_lines) for child in children)
        if kind == "or_expression":
            return lambda message, line: (
                found if (found := left(message, line)) or (found == 0 and found is not False) else right(message, line)
            )
        return lambda message, line: right(message, line) if holds(found := left(message, line)) else found
    is_to_text = kind == "comparator" and children[1]["type"] == "literal" and isinstance(children[1]["value"], str)
    if is_to_text and node["value"] in ("eq", "ne"):
        left, text, wanted = _compiled(children[0], has_lines), children[1]["value"], node["value"] == "eq"
        return lambda message, line: (left(message, line) == text) is wanted
    return _interpreted(node, has_lines)


def _names(node: Node) -> list[str] | None:
    if node["type"] == "field":
        return [node["value"]]
    if node["type"] != "subexpression" or None in (parts := [_names(child) for child in node["children"]]):
        return None
    return [name for part in parts for name in part or ()]


def _lookup(names: list[str], of_line: bool) -> Getter:
    if len(names) == 1:
        (only,) = names
        if of_line:
            return lambda _message, line: line.get(only) if type(line) is dict else None
        return lambda message, _line: message.get(only)

    def look_up(message: Any, line: Any) -> Any:
        value = line if of_line else message
        for name in names:
            if type(value) is not dict:
                return None
            value = value.get(name)
        return value

    return look_up


def _interpreted(node: Node, has_lines: bool) -> Getter:
    interpreter = TreeInterpreter()

    def interpret(message: Any, line: Any) -> Any:
        try:
            return interpreter.visit(node, {**message, LINE: line} if has_lines else message)
        except (jmespath.exceptions.JMESPathTypeError, TypeError, OverflowError):  # A function of what is not there.
            return None

    return interpret

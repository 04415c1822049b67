"""Reading a filter's SQL. Only what is translated here is allowed, and nothing of it is ever run as SQL."""

import math
from itertools import accumulate

from sqlglot import ParseError, Parser, TokenError, TokenType, exp, tokenize
from sqlglot.tokenizer_core import Token

from stream_rec.contracts import list_limits
from stream_rec.contracts.conditions import ARITHMETIC, NULL, Node, constant, kind_of, seconds_of

_ALLOWED = "comparisons, IN, BETWEEN, IS NULL, arithmetic, now(), AND, OR and NOT"
_SYMBOLS = {"(", ")", ",", ".", ":", "=", "==", "<>", "!=", "<", "<=", ">", ">=", *ARITHMETIC}
_OPERATOR_WORDS = {"AND", "OR", "NOT", "IN", "BETWEEN", "IS"}
_KEYWORDS = _OPERATOR_WORDS | {"NULL", "TRUE", "FALSE", "CURRENT_TIMESTAMP", "CURRENT_DATE"}
_BEFORE_A_LITERAL = {"INTERVAL", "DATE", "TIMESTAMP"}
_LITERALS = (TokenType.STRING, TokenType.NUMBER)
_COMPARISONS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3_600, "DAY": 86_400, "WEEK": 7 * 86_400}
_SECONDS |= {"MONTH": 30 * 86_400, "YEAR": 365 * 86_400}
_NOW = Node("now")


def read_sql(text: str) -> Node:
    try:
        (tree,) = Parser().parse_into(exp.Condition, _checked_tokens(text), text)
    except TokenError:
        raise ValueError("has a quote or a comment that is not closed") from None
    except ParseError as error:
        fault = error.errors[0]
        raise ValueError(f"is not SQL at `{fault['highlight'][:40]}` (character {fault['col']})") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if tree is None:
        raise ValueError("holds no condition")
    return _condition(tree)


def _checked_tokens(text: str) -> list[Token]:
    """Any word that is not one of ours becomes a quoted name, so that a property may be called `order` or `end`."""
    tokens = tokenize(text)
    operators = 0
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        word, calls = token.text.upper(), after is not None and after.token_type == TokenType.L_PAREN
        if token.token_type in _LITERALS:
            continue
        if token.token_type != TokenType.IDENTIFIER and word in _SYMBOLS | _KEYWORDS:
            is_sign = word == "-" and before is not None and before.token_type == TokenType.COMMA
            operators += word not in "(),.:" and word not in _KEYWORDS - _OPERATOR_WORDS and not is_sign
        elif calls and word != "NOW":
            raise ValueError(f"calls {token.text[:40]}(), and may only use {_ALLOWED}")
        elif token.token_type == TokenType.IDENTIFIER:
            continue
        elif not word.isidentifier() or word in ("LIKE", "ILIKE", "SELECT"):
            raise ValueError(f"has `{token.text[:40]}`, and may only use {_ALLOWED}")
        elif calls or (before and before.token_type in (TokenType.COLON, *_LITERALS)):
            token.token_type = TokenType.VAR
        elif not (word in _BEFORE_A_LITERAL and after and after.token_type in _LITERALS):
            token.token_type, token.text = TokenType.IDENTIFIER, text[token.start : token.end + 1]
    depths = accumulate(
        (each.token_type == TokenType.L_PAREN) - (each.token_type == TokenType.R_PAREN) for each in tokens
    )
    if max(depths, default=0) > list_limits.CONDITION_NESTING:
        raise ValueError(f"has brackets more than {list_limits.CONDITION_NESTING} deep")
    if operators > list_limits.CONDITION_OPERATORS:
        raise ValueError(f"has {operators:,} operators, and the limit is {list_limits.CONDITION_OPERATORS}")
    return tokens


def _condition(tree: exp.Expr) -> Node:
    if isinstance(tree, exp.Paren):
        return _condition(tree.this)
    if isinstance(tree, exp.And | exp.Or):
        return Node(tree.key, tuple(map(_condition, tree.flatten())))
    if isinstance(tree, exp.Not):
        return Node("not", (_condition(tree.this),))
    if op := _COMPARISONS.get(type(tree)):
        return Node(op, (_value(tree.this), _value(tree.expression)))
    if isinstance(tree, exp.Between):
        value, low, high = (_value(tree.args[part]) for part in ("this", "low", "high"))
        return Node("and", (Node(">=", (value, low)), Node("<=", (value, high))))
    if isinstance(tree, exp.In):
        return _membership(_value(tree.this), [tree.args["field"]] if tree.args.get("field") else tree.expressions)
    if isinstance(tree, exp.Is) and isinstance(tree.expression, exp.Null | exp.Boolean):
        value, other = _value(tree.this), _value(tree.expression)
        is_null = Node("is null", (value,))
        return is_null if other == NULL else Node("and", (Node("=", (value, other)), Node("not", (is_null,))))
    return Node("=", (_value(tree), constant(True)))


def _membership(value: Node, members: list[exp.Expr]) -> Node:
    """Plain values of one kind become one list, which costs no more to look for than one value does."""
    if not members:
        raise ValueError("has IN with no values")
    plain: dict[str, list[object]] = {}
    others = []
    for member in map(_value, members):
        if member.op == "constant" and member != NULL:
            plain.setdefault(kind_of(member.args[1]), []).extend(member.args[1])
        else:
            others.append(member)
    if len(others) > list_limits.CONDITION_OPERATORS:
        raise ValueError(f"has IN with more than {list_limits.CONDITION_OPERATORS} names. Put a list in `params`")
    return Node("or", tuple(Node("=", (value, member)) for member in (*map(constant, plain.values()), *others)))


def _value(tree: exp.Expr) -> Node:
    if isinstance(tree, exp.Paren):
        return _value(tree.this)
    if isinstance(tree, exp.Literal):
        return constant(tree.this if tree.is_string else _number(tree.this))
    if isinstance(tree, exp.Boolean | exp.Null):
        return constant(tree.this)
    if isinstance(tree, exp.Neg):
        is_plain = isinstance(tree.this, exp.Literal) and not tree.this.is_string
        return constant(-_number(tree.this.this)) if is_plain else Node("-", (constant(0.0), _value(tree.this)))
    if op := _ARITHMETIC.get(type(tree)):
        return Node(op, (_value(tree.this), _value(tree.expression)))
    if isinstance(tree, exp.Column) and isinstance(tree.this, exp.Identifier):
        if tree.args.get("db") or tree.table.lower() not in ("", "item", "user"):
            raise ValueError(
                f"has `{_shown(tree)}`. Only item. and user. may come first. Put other names in double quotes"
            )
        return Node(tree.table.lower() or "field", (tree.name,))
    if isinstance(tree, exp.Placeholder) and tree.this:
        return Node("param", (tree.name,))
    return _time(tree)


def _time(tree: exp.Expr) -> Node:
    """Times are epoch seconds, and intervals seconds."""
    if isinstance(tree, exp.CurrentTimestamp) or (isinstance(tree, exp.Anonymous) and not tree.expressions):
        return _NOW
    if isinstance(tree, exp.CurrentDate):
        return Node("-", (_NOW, Node("%", (_NOW, constant(86_400.0)))))
    if isinstance(tree, exp.Interval) and isinstance(tree.this, exp.Literal):
        if not (unit := _SECONDS.get(tree.text("unit").upper().removesuffix("S"))):
            raise ValueError(f"has an interval that is not in one of: {', '.join(_SECONDS).lower()}")
        return constant(_number(tree.this.this) * unit)
    if isinstance(tree, exp.Cast) and isinstance(tree.this, exp.Literal):
        return constant(seconds_of(tree.this.this))
    raise ValueError(f"has `{_shown(tree)}` where a value belongs")


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"has `{text[:40]}` where a number belongs")


def _shown(tree: exp.Expr) -> str:
    return tree.sql().replace('"', "")[:60]

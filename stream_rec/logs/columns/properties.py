"""A catalogue's further columns as typed properties, and its column of categories as lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable

import polars as pl

from stream_rec.contracts import limits
from stream_rec.contracts.events import PropertyValue
from stream_rec.contracts.item_rows import holds_lists, split_categories
from stream_rec.logs.columns.checks import NO_VALUE

Reader = Callable[[str], PropertyValue | None]

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_NUMBER = r"-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]\d\d?)?"
"""Leading zeros, or more digits than a float holds, make it a code."""
_MONEY = re.compile(
    r"(?:[A-Z]{0,3} ?[^\w\s.,-]?|[A-Za-z]{2,3}\.?) ?(\d[\d.,' \xa0]{0,20}?) ?(?:[^\w\s.,]|[^\W\d]{1,3}\.?)?"
)


def property_reader(name: str, column: pl.Series, decimal_comma: bool) -> Reader:
    """All of a column's values get one type, so that `42` among sizes such as `M` stays text."""
    texts = column.drop_nulls().unique()
    given = texts.filter(~texts.is_in(NO_VALUE))
    if not len(given):
        return lambda _text: None
    if re.search("price|cost", name, re.IGNORECASE) and given.str.contains(r"\d").any():
        return lambda text: None if text in NO_VALUE else _money(text)
    could_be_lists = not decimal_comma and given.str.contains(r",\d{3}").any()
    if given.str.contains(f"^{_NUMBER}$").all() and not could_be_lists:
        return lambda text: None if text in NO_VALUE else _number(text.replace(",", "."))
    if given.str.to_lowercase().is_in(list(_BOOLEANS)).all():
        return lambda text: _BOOLEANS.get(text.lower())
    if given.str.contains(r"(?s)^\[.*\]$").all() or (holds_lists(name) or given.str.contains(r"^[^|]+\|[^ ]").any()):
        separators = category_separators(name, column)
        return lambda text: [each[: limits.TITLE_CHARACTERS] for each in split_categories(text, separators)][
            : limits.TAG_COUNT
        ]
    return lambda text: text[: limits.TITLE_CHARACTERS]


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def _money(text: str) -> PropertyValue:
    """From `12.50 USD`, `$1,299.00` or `1.299,00 €`. What is no amount, such as `on request`, stays text."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"-?\d{1,15}(\.\d+)?([eE][-+]?\d\d?)?", text):
        return _number(text)
    if not (found := _MONEY.fullmatch(text)):
        return text[: limits.TITLE_CHARACTERS]
    whole, cents = re.sub(r"[.,](\d\d?)$", r"_\1", found[1]).partition("_")[::2]
    return float(f"{re.sub(r'[^0-9]', '', whole)}.{cents}")


def category_separators(name: str, column: pl.Series) -> str:
    """`Gold, Animals` is a list, and `Clothing, Shoes & Jewelry` is not. The members of lists recur in others."""
    texts = column.drop_nulls().unique()
    if name.endswith(":token_seq"):
        return " "
    if texts.str.contains("|", literal=True).any():
        return "|"
    separator = ";" if texts.str.contains(";", literal=True).any() else ","
    if holds_lists(name):
        return separator
    parted = [{part.strip() for part in text.split(separator)} for text in texts if " > " not in text]
    uses = Counter(part for parts in parted for part in parts)
    recurring = [any(uses[part] > 1 for part in parts) for parts in parted if len(parts) > 1]
    return separator if 2 * sum(recurring) > len(recurring) else "|"

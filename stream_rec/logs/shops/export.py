"""What the shop systems' exports share."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from stream_rec.contracts.column_names import spelling
from stream_rec.contracts.item_rows import split_categories

Row = dict[str, Any]
"""Text by column, with no empty cells. `PLACE` holds the row's index in the file."""
PLACE = ""


class Export:
    """Finds cells by the spelling of their columns, and notes which columns have been asked for."""

    def __init__(self, header: Sequence[str]) -> None:
        self._names = {spelling(name): name for name in reversed(header)}
        self._known: set[str] = set()

    def has(self, *spellings: str) -> bool:
        return not self._names.keys().isdisjoint(spellings)

    def cell(self, row: Row, *spellings: str) -> str | None:
        self._known.update(spellings)
        return next((row[name] for name in map(self._names.get, spellings) if name in row), None)

    def others(self, row: Row, unwanted: re.Pattern[str]) -> Row:
        """The cells that were not asked for."""
        names = (
            name for spelled, name in self._names.items() if spelled not in self._known and not unwanted.search(spelled)
        )
        return {name: row[name] for name in names if name in row}


def plain_text(markup: str | None) -> str | None:
    return markup and " ".join(html.unescape(re.sub(r"<[^<>]*>|\\n", " ", markup)).split())


def as_list(paths: Iterable[str | None], lists: Iterable[str | None]) -> str | None:
    """As JSON. Commas separate the members of `lists`, and are part of a name in `paths`."""
    parts = [
        *(split_categories(text) for text in paths if text),
        *(split_categories(text, ",") for text in lists if text),
    ]
    return json.dumps([name for part in parts for name in part]) if parts else None

"""Which column plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stream_rec.errors import StreamRecError
from stream_rec.logs.formats.block import listed


def _spelling(name: str) -> str:
    """`User-ID`, `user_id`, `userId` and RecBole's `user_id:token` are one name."""
    return re.sub(r":(token|float)\w*$|[\W_]", "", name.casefold())


@dataclass(frozen=True)
class ColumnRoles:
    usual_names: Mapping[str, Sequence[str]]
    """The usual column names for each role, likeliest first."""
    required: Sequence[str]
    without_header: Sequence[str]
    given: Mapping[str, str]

    def with_given(self, given: Mapping[str, str]) -> "ColumnRoles":
        if unknown := given.keys() - self.usual_names.keys():
            raise StreamRecError(f"--columns: {min(unknown)!r} is no role. The roles: {', '.join(self.usual_names)}")
        return replace(self, given=given)

    def named_in(self, cells: Sequence[str]) -> set[str]:
        """The roles that these cells would name, if they were the header."""
        spellings = set(map(_spelling, cells)) - {""}
        given = {role: _spelling(column) for role, column in self.given.items() if not column.isdecimal()}
        return {role for role, usual in self.usual_names.items() if spellings & {*usual, given.get(role)}}

    def by_name(self, names: Sequence[str], file: str) -> dict[str, int]:
        """Each role's column, from 0."""
        chosen = {role: _find(column, names, file) for role, column in self.given.items() if column}
        spellings = [_spelling(name) for name in names]
        for role, usual in self.usual_names.items():
            free = [spelling for index, spelling in enumerate(spellings) if index not in chosen.values()]
            found = next((spelling for spelling in usual if spelling in free), None)
            if found and role not in self.given:
                if free.count(found) > 1:
                    raise StreamRecError(f"{file} has two columns for the {role}. Pick one: --columns {role}=POSITION")
                chosen[role] = spellings.index(found)
        return self._checked(chosen, f"{file} has the columns {listed(names)}")

    def by_position(self, width: int, file: str) -> dict[str, int]:
        """Like `by_name`, with no header.

        A role not given keeps its usual column, unless the given ones rule that out.
        """
        places = [str(place + 1) for place in range(width)]
        chosen = {role: _find(column, places, file) for role, column in self.given.items() if column}
        spelled_out = chosen.keys() > set(self.required)
        moved = any(chosen.get(role, 0) >= len(self.required) for role in self.required)
        for index, role in enumerate(self.without_header[:width]):
            wanted = role in self.required or not (spelled_out or moved or (role == "rating" and "type" in chosen))
            if wanted and role not in self.given and index not in chosen.values():
                chosen[role] = index
        return self._checked(chosen, f"{file} has no header and {width} column{'s' * (width != 1)}")

    def _checked(self, chosen: dict[str, int], found: str) -> dict[str, int]:
        if missing := [role for role in self.required if role not in chosen]:
            example = ",".join(f"{role}=COLUMN" for role in missing)
            raise StreamRecError(
                f"{found}. Say which is the {' and which the '.join(missing)}, by name or position: --columns {example}"
            )
        if len(set(chosen.values())) < len(chosen):
            raise StreamRecError("--columns gives one column two roles")
        return {role: chosen[role] for role in self.usual_names if role in chosen}


def _find(column: str, names: Sequence[str], file: str) -> int:
    if column in names:
        return names.index(column)
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    for index, name in enumerate(names):
        if _spelling(name) == _spelling(column):
            return index
    raise StreamRecError(f"--columns: {file} has no column {column!r}. It has {listed(names)}")


def _ids(nouns: str) -> str:
    return " ".join(noun + ending for ending in ("id", "") for noun in nouns.split())


def _names(**by_role: str) -> dict[str, list[str]]:
    return {role: names.split() for role, names in by_role.items()}


_USER = _ids("user visitor reviewer customer person member client account") + " uid username sessionid"
_ITEM = "itemid movieid productid asin parentasin sku isbn stockcode productcode itemcode iid " + _ids(
    "item movie product content article book anime track song artist video business game recipe news film"
)
LOG_ROLES = ColumnRoles(
    usual_names=_names(
        user=_USER,
        item=_ITEM,
        rating="rating ratings overall stars starrating bookrating userrating ratingvalue rate score",
        type="eventtype event behaviortype behaviourtype behavior behaviour interactiontype interaction "
        "actiontype action eventname type",
        timestamp="timestamp eventtime eventtimestamp unixreviewtime unixtimestamp unixtime timestampms ts datetime "
        "createdat ratedat occurredat invoicedate eventdate reviewtime reviewdate orderdate "
        "purchasedate transactiondate date time tstamp",
        time_of_day="timeofday time",
        dwell_seconds="dwellseconds",
        weight="",  # A column of this name is as often kilograms or a play count.
    ),
    required=("user", "item"),
    without_header=("user", "item", "rating", "timestamp", "time_of_day"),
    given={},
)
CATALOG_ROLES = ColumnRoles(
    usual_names=_names(
        item=f"{_ITEM} id",
        title="title movietitle booktitle producttitle productname itemname name description",
        categories="categories genres category genre tags categorycode categoryname categoryid",
        available="available isavailable instock",
        expires_at="expiresat expires expiry",
        description="description productdescription overview summary",
        properties="properties",
        embedding="embedding",
    ),
    required=("item",),
    without_header=("item", "title", "categories"),
    given={},
)

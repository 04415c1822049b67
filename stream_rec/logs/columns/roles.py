"""Which column plays which role. A name is only a guess, which the column's values must bear out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import polars as pl

from stream_rec.contracts.column_names import spelling
from stream_rec.errors import StreamRecError
from stream_rec.logs.formats.block import listed

Values = Callable[[int], pl.Series]
"""Gives a column's values as text, or a sample of them, by its position from 0."""
Chosen = dict[str, int]


class Table(NamedTuple):
    file: str
    width: int
    header: Sequence[str] | None
    values: Values

    @property
    def names(self) -> Sequence[str]:
        return self.header or [str(place + 1) for place in range(self.width)]

    def describe(self) -> str:
        if self.header:
            return f"{self.file} has the columns {listed(self.header)}"
        return f"{self.file} has no header and {self.width} column{'s' * (self.width != 1)}"

    def find(self, column: str) -> int:
        """A column that the user has named."""
        names = self.names
        if column in names:
            return names.index(column)
        if column.isdecimal() and 1 <= int(column) <= len(names):
            return int(column) - 1
        for index, name in enumerate(names):
            if spelling(name) == spelling(column):
                return index
        raise StreamRecError(f"--columns: {self.file} has no column {column!r}. It has {listed(names)}")


class Choice(NamedTuple):
    columns: Chosen
    description: str


class ColumnRoles(ABC):
    """`given` has the user's own choices: by role, a column's name or position, or empty text for none."""

    usual_names: ClassVar[Mapping[str, Sequence[str]]]
    required: ClassVar[Sequence[str]]
    without_header: ClassVar[Sequence[str]] = ()

    def __init__(self, given: Mapping[str, str]) -> None:
        if unknown := [role for role in given if not self._is_role(role)]:
            raise StreamRecError(f"--columns: {min(unknown)!r} is no role. The roles: {', '.join(self.usual_names)}")
        self.given = dict(given)

    def named_in(self, cells: Sequence[str]) -> set[str]:
        """The roles that these cells would name, if they were the header."""
        spellings = set(map(spelling, cells)) - {""}
        given = {role: spelling(column) for role, column in self.given.items() if not column.isdecimal()}
        return {role for role, usual in self.usual_names.items() if spellings & {*usual, given.get(role)}}

    def choose(self, table: Table) -> Choice:
        chosen = {role: table.find(column) for role, column in self.given.items() if column}
        if len(set(chosen.values())) < len(chosen):
            raise StreamRecError("--columns gives one column two roles")
        (self._guess_by_name if table.header else self._guess_by_position)(table, chosen)
        if missing := [role for role in self.required if role not in chosen]:
            example = ",".join(f"{role}=COLUMN" for role in missing)
            raise StreamRecError(
                f"{table.describe()}. Say which is the {' and which the '.join(missing)}, by name or position: "
                f"--columns {example}"
            )
        remark = self._review(table, chosen)
        chosen = {role: chosen[role] for role in dict.fromkeys([*self.usual_names, *chosen]) if role in chosen}
        ignored = [name for index, name in enumerate(table.header or []) if name and index not in chosen.values()]
        used = ", ".join(f"{role}={table.names[index]}" for role, index in chosen.items() if role in self.usual_names)
        if properties := [role.partition(".")[2] for role in chosen if role not in self.usual_names]:
            used += f"; the properties {', '.join(properties)}"
        return Choice(chosen, used + (f"; ignored {listed(ignored)}" if ignored else "") + remark)

    @abstractmethod
    def _pick(self, role: str, candidates: list[int], table: Table, chosen: Chosen) -> int | None:
        """Which of the columns with a usual name, likeliest first, has the role."""

    def _fits_place(self, role: str, column: pl.Series) -> bool:
        """Whether a column with no name has the role that its position suggests."""
        return True

    def _suggest(self, table: Table) -> Chosen:
        """The roles that the values alone suggest."""
        return {role: index for index, role in enumerate(self.required)}

    def _review(self, table: Table, chosen: Chosen) -> str:
        """May change the choice, or refuse it. Returns a remark for the description."""
        return ""

    def _is_role(self, role: str) -> bool:
        return role in self.usual_names

    def _refusal(self, table: Table, problem: str, columns: Mapping[str, int], more: str = "") -> StreamRecError:
        names = [name if name.isidentifier() else str(index + 1) for index, name in enumerate(table.names)]
        flags = {role: names[index] for role, index in columns.items()}
        flags |= {role: names[table.find(column)] if column else "" for role, column in self.given.items()}
        start = ",".join(f"{role}={column}" for role, column in flags.items())
        return StreamRecError(f"{table.describe()}. {problem}. Start from: --columns {start}{more}")

    def _guess_by_name(self, table: Table, chosen: Chosen) -> None:
        spellings = [spelling(name) for name in table.names]
        for role, usual in self.usual_names.items():
            free = [index for index in range(table.width) if index not in chosen.values()]
            candidates = sorted(
                (at for at in free if spellings[at] in usual), key=lambda at: usual.index(spellings[at])
            )
            if role in self.given or not candidates or (index := self._pick(role, candidates, table, chosen)) is None:
                continue
            if [spellings[at] for at in candidates].count(spellings[index]) > 1:
                raise StreamRecError(
                    f"{table.file} has two columns for the {role}. Pick one: --columns {role}=POSITION"
                )
            chosen[role] = index

    def _guess_by_position(self, table: Table, chosen: Chosen) -> None:
        """A role not given keeps its usual column, unless the given ones rule that out."""
        spelled_out = chosen.keys() > set(self.required)
        moved = any(chosen.get(role, 0) >= len(self.required) for role in self.required)
        is_plain = bool(self.given) or table.width <= len(self.without_header)
        for index, role in enumerate(self.without_header[: table.width]):
            wanted = role in self.required or not (spelled_out or moved or (role == "rating" and "type" in chosen))
            if wanted and role not in self.given and index not in chosen.values():
                values = table.values(index)
                if not values.count() or self._fits_place(role, values):
                    chosen[role] = index
                elif role in self.required or not chosen.keys() >= {*self.given} >= {*self.required}:
                    is_plain = False
        if not is_plain:
            usual = ", ".join(role for role in self.without_header if role != "time_of_day")
            raise self._refusal(table, f"They are not plainly {usual}", self._suggest(table))

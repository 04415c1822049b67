"""The roles of a log's columns."""

import re
from collections.abc import Callable

import polars as pl

from stream_rec.contracts.column_names import LOG_COLUMNS, spelling
from stream_rec.logs.columns import values
from stream_rec.logs.columns.roles import Chosen, ColumnRoles, Table

_BY_POSITION = {
    "user": values.are_names,
    "item": values.are_names,
    "rating": values.are_ratings,
    "timestamp": values.could_be_times,
    "time_of_day": values.are_clocks,
}
_MUST_AGREE: dict[str, Callable[[pl.Series], bool]] = {
    "user": lambda column: values.are_names(column) and not values.has_many_placeholders(column),
    "item": values.are_names,
    "count": values.are_counts,
}
_SHOULD_AGREE = {"rating": values.are_numbers, "type": values.are_types, "timestamp": values.are_times}
"""If no candidate passes, the first is read all the same, so that its bad rows are named."""
_NAMES_A_TYPE = re.compile(r"(event|action|activity|behaviou?r|interaction|feedback)(type|kind|name)?$")
_NAMES_A_CODE = re.compile(r"(id|no|number|code|sku|isbn|ean|upc|phone)$")
_FEW_TYPES = 30


class PairRoles(ColumnRoles):
    usual_names = {role: LOG_COLUMNS[role] for role in ("user", "item")}  # noqa: RUF012
    required = ("user", "item")

    def _pick(self, role: str, candidates: list[int], table: Table, chosen: Chosen) -> int | None:
        return candidates[0]


class LogRoles(ColumnRoles):
    usual_names = LOG_COLUMNS
    required = ("user", "item")
    without_header = tuple(_BY_POSITION)

    def _pick(self, role: str, candidates: list[int], table: Table, chosen: Chosen) -> int | None:
        if role == "count" and chosen.keys() & {"rating", "type", "quantity"}:
            candidates = [index for index in candidates if spelling(table.names[index]) != "weight"]
        if role in _MUST_AGREE:
            return next((index for index in candidates if _MUST_AGREE[role](table.values(index))), None)
        if role in _SHOULD_AGREE and len(candidates) > 1:
            return next((index for index in candidates if _SHOULD_AGREE[role](table.values(index))), candidates[0])
        return candidates[0]

    def _fits_place(self, role: str, column: pl.Series) -> bool:
        return _BY_POSITION[role](column)

    def _suggest(self, table: Table) -> Chosen:
        free, found = list(range(table.width)), Chosen()
        if table.width > len(_BY_POSITION) - 1 and values.are_row_numbers(table.values(0)):
            free.remove(0)
        tests = (values.are_dates, "timestamp"), (values.are_types, "type"), (values.are_names, "user")
        for test, role in (*tests, (values.are_names, "item"), (values.are_times, "timestamp")):
            if role not in found and (fitting := [index for index in free if test(table.values(index))]):
                free.remove(found.setdefault(role, fitting[0]))
        # A small number far from the ids may be anything, such as a category.
        numbers = [index for index in free if values.are_numbers(table.values(index))]
        if len(numbers) == 1 and "type" not in found:
            if not values.are_ratings(only := table.values(numbers[0])):
                found |= {"count": numbers[0]} if values.are_counts(only) and "timestamp" not in found else {}
            elif numbers[0] == len(self.required):
                found["rating"] = numbers[0]
        return {role: found[role] for role in self.usual_names if role in found}

    def _review(self, table: Table, chosen: Chosen) -> str:
        if "weight" in chosen and values.are_large_counts(table.values(chosen["weight"])):
            chosen["count"] = chosen.pop("weight")
        if table.header and "timestamp" in chosen and "timestamp" not in self.given:
            name = table.names[at := chosen["timestamp"]]
            if spelling(name) in ("time", "date") and values.are_durations(table.values(at)):
                problem = f"{name!r} holds small numbers, which may be no times"
                raise self._refusal(table, problem, {"timestamp": at}, ", or give timestamp= to leave it out")
        remark = ""
        for role, looks_so in (("timestamp", _looks_like_time), ("type", _looks_like_type)):
            if role in chosen or role in self.given:
                continue
            free = (index for index in range(table.width) if index not in chosen.values())
            for index in (index for index in free if looks_so(table.names[index], table.values(index))):
                problem = f"Column {table.names[index]!r} looks like the {role}"
                if table.header:
                    raise self._refusal(table, problem, {role: index}, f", or give {role}= to leave it out")
                remark += f". {problem}, and is NOT read. To read it, add {role}={index + 1} to --columns"
        return remark


def _looks_like_time(name: str, column: pl.Series) -> bool:
    return values.are_dates(column) or (values.are_times(column) and not _NAMES_A_CODE.search(spelling(name)))


def _looks_like_type(name: str, column: pl.Series) -> bool:
    is_named_so = bool(_NAMES_A_TYPE.search(spelling(name))) and 0 < column.drop_nulls().n_unique() <= _FEW_TYPES
    return values.are_types(column) or (is_named_so and not spelling(name).endswith("transaction"))

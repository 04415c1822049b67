"""The roles of a catalogue's columns. The role `properties.NAME` is one property."""

import re
from collections.abc import Callable

import polars as pl

from stream_rec.contracts import limits
from stream_rec.contracts.catalog import PROPERTY
from stream_rec.contracts.column_names import CATALOG_COLUMNS, is_confidential, spelling
from stream_rec.contracts.conditions import OWN_FIELDS
from stream_rec.contracts.item_rows import AVAILABILITY
from stream_rec.logs.columns import values
from stream_rec.logs.columns.roles import Choice, Chosen, ColumnRoles, Table

_MUST_AGREE: dict[str, Callable[[pl.Series], bool]] = {
    "title": values.are_names,
    "categories": values.are_names,
    "stock": values.are_numbers,
    "status": values.are_truths,
    "withdrawn": lambda column: not column.count() or values.are_truths(column) or values.are_times(column),
    "published_at": values.are_all_times,
    "available": lambda column: not values.are_numbers(column) or values.are_truths(column),
}
_FEW_REPEATS = 0.9


def property_name(column: str) -> str:
    """A name that a filter can use with no quotes: `Unit Price` becomes `unit_price`."""
    column = re.sub(r":(token|float)\w*$", "", column)
    return column if re.fullmatch(r"[a-z]\w*", column) else re.sub(r"\W+", "_", column.lower()).strip("_")


class CatalogRoles(ColumnRoles):
    usual_names = CATALOG_COLUMNS
    required = ("item",)
    without_header = ("item", "title", "categories")

    def _is_role(self, role: str) -> bool:
        return role in self.usual_names or role.startswith(PROPERTY)

    def _pick(self, role: str, candidates: list[int], table: Table, chosen: Chosen) -> int | None:
        if role == "item":
            return self._pick_id(candidates, table)
        agrees = _MUST_AGREE.get(role, lambda _column: True)
        filled = [index for index in candidates if table.values(index).count()] or candidates
        return next((index for index in filled if agrees(table.values(index))), None)

    def _pick_id(self, candidates: list[int], table: Table) -> int:
        if spelling(table.names[candidates[0]]) == "itemid":  # Our own name is no guess.
            return candidates[0]
        columns = {index: table.values(index) for index in candidates}
        shares = {index: values.distinct_share(each) for index, each in columns.items() if values.are_names(each)}
        for least in (1.0, _FEW_REPEATS):
            for index, share in shares.items():
                if share >= least:
                    return index
        problem = f"{table.names[candidates[0]]!r} cannot be the items' ids, since its values repeat or are missing"
        raise self._refusal(table, problem, self._suggest(table))

    def _fits_place(self, role: str, column: pl.Series) -> bool:
        if role == "item":
            return values.are_names(column) and values.distinct_share(column) >= _FEW_REPEATS
        return values.are_names(column) and not (role == "categories" and values.are_numbers(column))

    def _suggest(self, table: Table) -> Chosen:
        named = [index for index in range(table.width) if values.are_names(table.values(index))] or [0]
        item = max(named, key=lambda index: values.distinct_share(table.values(index)))
        texts = {index: table.values(index).drop_nulls() for index in named if index != item and not table.header}
        spaces = {
            index: int(each.str.contains(" ").sum()) * values.distinct_share(each) for index, each in texts.items()
        }
        titles = sorted(
            (index for index in texts if not values.are_numbers(texts[index])),
            key=lambda at: spaces[at] < len(texts[at]) / 4,
        )
        return {"item": item} | ({"title": titles[0]} if titles else {})

    def _guess_by_name(self, table: Table, chosen: Chosen) -> None:
        super()._guess_by_name(table, chosen)
        if "item" not in chosen and "item" not in self.given:
            raise self._refusal(table, "None has a usual name for the items' ids", self._suggest(table))

    def _review(self, table: Table, chosen: Chosen) -> str:
        """Further columns become properties, unless `properties=` says that there are none."""
        if not table.header or self.given.get("properties") == "":
            return ""
        taken = {index for role, index in chosen.items() if role not in AVAILABILITY[1:]}
        for index, column in enumerate(table.header):
            name = property_name(column)[: limits.ID_CHARACTERS]
            is_wanted = name and name not in OWN_FIELDS and not re.fullmatch(r"unnamed_\d+", name)
            is_wanted = is_wanted and not is_confidential(column)
            if is_wanted and index not in taken and PROPERTY + name not in self.given and table.values(index).count():
                if sum(role.startswith(PROPERTY) for role in chosen) >= limits.TAG_COUNT:
                    return f", since an item has at most {limits.TAG_COUNT} properties"
                chosen.setdefault(PROPERTY + name, index)
        return ""


class AllColumns(CatalogRoles):
    """Reads every column under its position, so that the roles can be chosen once all values are known."""

    def choose(self, table: Table) -> Choice:
        return Choice({str(index): index for index in range(table.width)}, "")

"""The checks that logs and catalogues share, as Polars expressions."""

from collections.abc import Sequence

import polars as pl

from stream_rec.contracts import limits

Check = tuple[pl.Expr, pl.Expr]
"""An expression that is true for a bad row, and one that gives the cause."""

NO_VALUE = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N"]
"""How programs write a missing number or time. As ids, these are text like any other."""


def about(role: str, complaint: str) -> pl.Expr:
    """A cause that quotes the role's value, without control characters."""
    value = pl.col(role).str.head(40).str.replace_all(r"\p{Cc}", "?")
    return pl.concat_str(pl.lit(f"{role} '"), value, pl.lit(f"' {complaint}"))


def id_checks(role: str) -> list[Check]:
    text = pl.col(role)
    return [
        (text.is_null(), pl.lit(f"the {role} is missing")),
        (text.str.len_chars() > limits.ID_CHARACTERS, about(role, f"is over {limits.ID_CHARACTERS} characters long")),
        (text.str.contains(r"^-?\d[.,]\d+[Ee]\+\d\d$"), about(role, "has lost digits, as in a spreadsheet")),
        (text.str.starts_with('{"'), about(role, "is a JSON object, and no id")),
        (
            text.str.starts_with("[") & text.str.contains(r'^\[(\]|["{\d].*[,"}].*\])$'),
            about(role, "is a list, and no id"),
        ),
    ]


def with_faults(rows: pl.DataFrame, checks: Sequence[Check]) -> pl.DataFrame:
    """Fill `fault` with each row's first cause. Causes are spelled out only for checks that some row fails."""
    failed = rows.select(bad.any().alias(str(index)) for index, (bad, _) in enumerate(checks)).row(0)
    causes = [pl.when(bad).then(cause) for (bad, cause), fails in zip(checks, failed, strict=True) if fails]
    return rows.with_columns(fault=pl.coalesce("fault", *causes))


def mark_cut_short(rows: pl.DataFrame) -> pl.DataFrame:
    """For a block whose last row has no line break: if that row is bad, add the likely reason."""
    fault = pl.col("fault")
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    return rows.with_columns(fault=pl.when(is_last).then(fault + " (the last line may be cut short)").otherwise(fault))

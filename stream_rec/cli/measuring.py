"""What `evaluate`, `fit` and `tune` share: flags, the files that they write, and the printed table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.results import Results, cell, label
from stream_rec.logs.options import LogOptions

if TYPE_CHECKING:
    from stream_rec.evaluation.protocol import ItemData

Catalog = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Items' categories, words and properties, as `catalog` reads them.")
]
EPOCHS = 10
Epochs = Annotated[int, typer.Option(min=1, max=1_000, help="Passes of the batch fit over the ratings.")]


def check_output(path: Path, logs: Sequence[Path]) -> None:
    """Check the output path first, so that a long run does not end by failing or by overwriting a log."""
    if path.exists() and any(log.exists() and path.samefile(log) for log in logs):
        raise StreamRecError(f"{path} is the log that is being read. Name another file to write")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise StreamRecError(f"Cannot write {path}: name a file in a folder that exists and is writable")


def check_report(path: Path, logs: Sequence[Path]) -> None:
    # A user who types `--report a.csv b.csv` thinks that the flag takes no value. Do not overwrite their log.
    if path.suffix.lower() not in (".html", ".htm"):
        raise StreamRecError(f"--report writes a page, so its file must end in .html, and {path} does not")
    check_output(path, logs)


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise StreamRecError(f"Cannot write {path}: {error.strerror}") from None
    typer.echo(f"Wrote {path}", err=True)


def write_report(path: Path, results: Results, about_log: Sequence[str]) -> None:
    from stream_rec.evaluation.report import page

    write(path, page(results, about_log))


def print_results(results: Results) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    for columns, rows in results.tables():
        headers = (Column(label(column), justify="right") for column in columns)
        table = Table("", *headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name, row in rows.items():
            styles = {column: "bold" if results.is_best(column, row[column]) else "" for column in columns}
            table.add_row(label(name), *(Text(cell(row[column]), style) for column, style in styles.items()))
        Console().print(table, "")
    print(*results.notes, sep="\n")


def read_item_data(path: Path | None, item_ids: Sequence[str], options: LogOptions) -> "ItemData | None":
    """Whether an item is available is a fact of today, which a test on past events must not use."""
    from stream_rec.evaluation.protocol import ItemData
    from stream_rec.logs.catalog import read_catalog

    if path is None:
        return None
    catalog = read_catalog(path, LogOptions(encoding=options.encoding, day_first=options.day_first))
    items = list(catalog)
    for item in items:
        item.pop("available", None)
        item.pop("expires_at", None)
    described = len({item["item_id"] for item in items}.intersection(item_ids))
    typer.echo(
        "\n".join([*catalog.summary, f"It describes {described:,} of the log's {len(item_ids):,} items"]), err=True
    )
    return ItemData(item_ids, items)

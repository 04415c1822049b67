"""What `evaluate`, `fit` and `tune` share: flags, the files that they write, and the printed table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.results import Results, cell, label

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

    columns = results.columns()
    headers = (Column(label(column), justify="right") for column in columns)
    table = Table("", *headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, row in results.rows.items():
        styles = {column: "bold" if results.is_best(column, row[column]) else "" for column in columns}
        table.add_row(label(name), *(Text(cell(row[column]), style) for column, style in styles.items()))
    Console().print(table)
    print("", *results.notes, sep="\n")

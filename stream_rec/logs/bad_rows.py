"""Rows that cannot be read are reported, and either stop the command or are set aside in a file."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from stream_rec.errors import StreamRecError

_SHOWN = 5


class BadRows:
    def __init__(self, path: Path | None, inputs: Sequence[Path]) -> None:
        if path and path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
            raise StreamRecError(f"--skip-bad-rows would overwrite {path}, which is being read. Name another file")
        if path and path.is_file() and path.stat().st_size and not _is_report(path):
            raise StreamRecError(f"--skip-bad-rows would overwrite {path}, which is no list of bad rows. Name another")
        self.count = 0
        self._path = path
        self._examples: list[str] = []
        self._write("wb", pl.DataFrame())

    def add(self, file: str, rows: pl.DataFrame) -> None:
        """Take rows that have a `line`, a `text` and a `fault`."""
        self.count += len(rows)
        for line, fault in rows.select("line", "fault").head(_SHOWN - len(self._examples)).iter_rows():
            self._examples.append(f"{file}, line {line}: {fault}")
        self._write("ab", rows.select(pl.lit(file).alias("file"), "line", pl.col("fault").alias("cause"), "text"))

    def report(self) -> list[str]:
        if not self.count:
            return []
        fate = f"skipped, and written to {self._path}" if self._path else "found"
        more = [f"  and {self.count - _SHOWN:,} more"] if self.count > _SHOWN else []
        return [f"{self.count:,} bad row{'s' * (self.count > 1)} {fate}:", *(f"  {e}" for e in self._examples), *more]

    def stop_unless_skipped(self, context: Sequence[str]) -> None:
        """Raise if there were bad rows and no file for them. `context` says how the input was understood."""
        if self.count and not self._path:
            advice = "Nothing was done. Mend the rows or the flags, or go on past them with --skip-bad-rows FILE"
            raise StreamRecError("\n".join([*self.report(), *context, advice]))

    def _write(self, mode: str, rows: pl.DataFrame) -> None:
        if self._path:
            try:
                with self._path.open(mode) as file:
                    rows.write_ndjson(file)
            except OSError as error:
                raise StreamRecError(f"Cannot write bad rows to {self._path}: {error.strerror or error}") from None


def _is_report(path: Path) -> bool:
    """Whether this is a file of bad rows. In `--skip-bad-rows a.csv b.csv`, the user may have meant a.csv as a log."""
    with path.open("rb") as file:
        return file.read(8) == b'{"file":'

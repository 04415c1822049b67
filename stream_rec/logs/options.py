"""How to read a file, where the file alone does not say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stream_rec.config.sources import Source


@dataclass(frozen=True)
class LogOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """By role, a column's name or its position from 1. Empty text leaves the role out."""
    event_type: str | None = None
    """Of the rows of a file that has neither ratings nor types. By default clicks or, with quantities, purchases."""
    encoding: str = "utf-8"
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. None lets the file's other dates decide."""
    bad_rows: Path | None = None
    """Where to write bad rows and go on. With None, a bad row is an error."""
    source: Source | None = None
    """The mapping to read the file by."""
    sources: Sequence[Source] = ()
    """Mappings to try on a log, if none is named."""

"""The flags of every command that reads a log or a catalogue."""

import inspect
import sys
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.cli.options import CliCommand
from stream_rec.config.sources import PRESETS
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.options import LogOptions
from stream_rec.sources.choice import named_source

if TYPE_CHECKING:
    from stream_rec.logs.reader import Log

FORMATS = "CSV, Excel, JSON, JSON Lines, Avro or Parquet, plain or gzip. - is standard input."
LogPaths = Annotated[list[Path], typer.Argument(metavar="LOG...", help=FORMATS)]
Rate = Annotated[float | None, typer.Option(help="At most this many events a second.")]
Speed = Annotated[float | None, typer.Option(help="At most this multiple of the log's own time.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return only when all is in Redis. A local stack always does.")]


def _flag(name: str, kind: Any, default: Any, spelling: str, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(spelling, rich_help_panel="Reading files", **details)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_FLAGS = [
    _flag(
        "columns",
        list[str] | None,
        None,
        "--columns",
        metavar="ROLE=COLUMN,...",
        help="Columns by name, or by position from 1. "
        "A log's roles: user, item, rating, type, timestamp, quantity, count. "
        "A catalogue's: item, title, categories, available, group_id, description, properties.NAME and more.",
    ),
    _flag("event_type", str | None, None, "--type", help="What each row is, in a log with neither ratings nor types."),
    _flag("preset", str | None, None, "--preset", help=f"For a file of messages: {', '.join(PRESETS)}."),
    _flag("source", str | None, None, "--source", metavar="TOPIC", help="Use the mapping of one of the `sources`."),
    _flag("encoding", str, "utf-8", "--encoding", help="Such as latin-1, cp1252 or utf-16."),
    _flag("day_first", bool | None, None, "--day-first/--month-first", help="How to read dates such as 01/02/2024."),
    _flag(
        "bad_rows",
        Path | None,
        None,
        "--skip-bad-rows",
        metavar="FILE",
        help="Go on past bad rows, and write them to FILE with their lines and causes.",
    ),
]


def with_log_options(command: CliCommand) -> CliCommand:
    """Give a command the flags for reading files, and pass it `log_options`. Goes under `with_settings`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in _FLAGS}
        flags["columns"] = _columns(flags["columns"] or [])
        sources = arguments["settings"].sources
        flags |= {"sources": sources, "source": named_source(sources, flags.pop("preset"), flags["source"])}
        if flags["source"] and (flags["columns"] or flags["event_type"]):
            raise StreamRecError("--columns and --type do not apply to messages, which their mapping reads")
        command(log_options=LogOptions(**flags), **arguments)

    own = [item for item in inspect.signature(command).parameters.values() if item.name != "log_options"]
    run.__signature__ = inspect.Signature([*own, *_FLAGS])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *_FLAGS]}
    return run


def read_and_describe(paths: Sequence[Path], options: LogOptions, rules: EventRules) -> "Log":
    """Read a log, and say on standard error what was understood."""
    from stream_rec.logs.reader import read_log

    log = read_log(paths, options, rules)
    print(*log.summary(), sep="\n", file=sys.stderr)
    return log


def _columns(flags: list[str]) -> dict[str, str]:
    parts = [assignment.partition("=") for flag in flags for assignment in flag.split(",")]
    if not all(equals for _, equals, _ in parts):
        raise StreamRecError("--columns takes ROLE=COLUMN pairs, such as user=personId,item=2")
    return {role.strip().lower(): column.strip() for role, _, column in parts}

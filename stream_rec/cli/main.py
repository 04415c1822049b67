"""The `stream-rec` command."""

import logging
import signal
import sys
from importlib import import_module

import typer

from stream_rec.errors import StreamRecError

COMMANDS: dict[str, list[str]] = {
    "Run": ["demo", "up", "consume", "serve"],
    "Load": ["replay", "catalog", "preview"],
    "Query": ["recommend", "predict"],
    "Measure and train": ["evaluate", "fit", "tune"],
    "Keep": ["status", "dead_letters", "backup", "restore", "export"],
}
"""Commands by help panel. Each is the function of that name, in the module of that name."""

app = typer.Typer(
    help="A real-time recommender: events from Kafka, SVD++ in Redis, lists over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, names in COMMANDS.items():
    for name in names:
        app.command(rich_help_panel=panel)(getattr(import_module(f"stream_rec.cli.{name}"), name))


@app.callback()
def _log_to_standard_error() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("stream_rec", "consumers"):
        logging.getLogger(package).setLevel(logging.INFO)


def main() -> None:
    # SIGTERM and a closed terminal unwind as Ctrl-C does, so that local servers are stopped.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name="stream-rec")
    except StreamRecError as error:
        sys.exit(f"stream-rec: {error}")

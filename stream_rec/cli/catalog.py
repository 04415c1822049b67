import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import FORMATS, Wait, with_log_options
from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.cli.progress import progress_bar
from stream_rec.contracts import limits
from stream_rec.errors import StreamRecError
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS, need="learn")
@with_log_options
def catalog(
    settings: Settings,
    log_options: LogOptions,
    file: Annotated[Path, typer.Argument(help=FORMATS)],
    wait: Wait = False,
    embed: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Fill embeddings from this sentence model: a folder, or a name on Hugging Face."
        ),
    ] = None,
) -> None:
    """Load items' titles, categories, descriptions, properties, availability and expiry."""
    from stream_rec.logs.catalog import read_catalog
    from stream_rec.logs.embedding import Embedder
    from stream_rec.logs.replay.catalog import load_catalog

    if log_options.source:
        if embed:
            raise StreamRecError("--embed applies to a table of items, and not to a file of changes")
        _send_changes(settings, log_options, file, wait)
        return
    items = read_catalog(file, log_options)
    print(*items.summary, sep="\n", file=sys.stderr)
    updates = Embedder(embed).fill(items) if embed else items
    with progress_bar("Sending", len(items)) as advance:
        load_catalog(updates, settings, wait=wait, on_progress=advance)
    print(f"{len(items):,} items sent")


def _send_changes(settings: Settings, log_options: LogOptions, file: Path, wait: bool) -> None:
    from stream_rec.logs.catalog_changes import read_changes
    from stream_rec.store.connection import Store
    from stream_rec.writing.writer import Writer

    changes, report = read_changes(file, log_options)
    print(*report, sep="\n", end="\n" * bool(report), file=sys.stderr)
    with closing(Store(settings)) as store, closing(Writer(settings, store)) as writer:
        for start in range(0, len(changes), limits.BATCH_LENGTH):
            writer.write(changes[start : start + limits.BATCH_LENGTH], wait)
    print(f"{len(changes):,} changes sent")

import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import FORMATS, Wait, with_log_options
from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.cli.progress import progress_bar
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

    items = read_catalog(file, log_options)
    print(*items.summary, sep="\n", file=sys.stderr)
    updates = Embedder(embed).fill(items) if embed else items
    with progress_bar("Sending", len(items)) as advance:
        load_catalog(updates, settings, wait=wait, on_progress=advance)
    print(f"{len(items):,} items sent")

from pathlib import Path

import typer

from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS)
def backup(file: Path, settings: Settings) -> None:
    """Write the whole state to one file. Consumers can keep running."""
    from stream_rec.store.admin.backup import back_up
    from stream_rec.store.connection import BULK_SECONDS, Store

    back_up(Store(settings, BULK_SECONDS), file)
    typer.echo(f"Wrote {file} ({file.stat().st_size:,} bytes).", err=True)

from pathlib import Path

import typer

from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS)
def export(folder: Path, settings: Settings) -> None:
    """Write the factors to users.parquet and items.parquet."""
    from stream_rec.store.admin.export import export
    from stream_rec.store.connection import BULK_SECONDS, Store

    users, items = export(Store(settings, BULK_SECONDS), folder)
    typer.echo(f"Wrote {users:,} users and {items:,} items to {folder}.", err=True)

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.settings import Settings

if TYPE_CHECKING:
    from stream_rec.store.connection import Store


@with_settings(*MODEL_FLAGS, need="store")
def restore(file: Path, settings: Settings) -> None:
    """Replace the state with a backup's. Consumers go on from its offsets."""
    from stream_rec.store.admin.restore import restore
    from stream_rec.store.connection import BULK_SECONDS, Store

    store = Store(settings, BULK_SECONDS)
    # With Kafka, consumers learn again what came after the backup. A local stack would lose it for good.
    folder = settings.deployment.undo_folder
    with _saving_undo(store, folder) if folder and store.manifest() else nullcontext():
        restore(store, file)
    typer.echo(f"Restored {file}.", err=True)


@contextmanager
def _saving_undo(store: "Store", folder: Path) -> Iterator[None]:
    """Save the state before the block. It replaces the last undo file only if the block succeeds."""
    from stream_rec.store.admin.backup import back_up

    undo = folder / "before-restore.backup"
    saved = folder / f"before-restore.{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.backup"
    back_up(store, saved)
    try:
        yield
        saved.replace(undo)
    except BaseException as error:
        if isinstance(error, StreamRecError) and not isinstance(error, Unavailable):
            saved.unlink()  # The file was refused, so nothing has changed.
        elif saved.exists():  # The swap may have been made just before Ctrl-C or a lost reply.
            typer.echo(f"The restore was cut short. The state from before it is in {saved}.", err=True)
        raise
    typer.echo(f"Saved the replaced state as {undo}. Delete it when you are sure.", err=True)

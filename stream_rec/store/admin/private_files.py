"""Writing files that hold users' data."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from stream_rec.errors import StreamRecError


@contextmanager
def writing_privately(path: Path) -> Iterator[IO[bytes]]:
    """The file appears only once it is whole, and only its owner can read it."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise StreamRecError(f"Cannot write {path}: {error.strerror}") from None

"""The backup format: a ZIP whose numbered members each hold one MessagePack record, to be applied in order."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import msgpack
from pydantic import TypeAdapter

from stream_rec.errors import StreamRecError
from stream_rec.store.admin.private_files import writing_privately
from stream_rec.store.connection import CHUNK, Store

_LAST_MEMBER = "end"
_RECORD_BYTES = 512 * 1024 * 1024


class BackupRecord(NamedTuple):
    key: str
    """Its shard's number and its name, or `manifest`."""
    kind: Literal["string", "list", "hash", "zset"]
    fields: list[bytes]
    values: list[bytes | None]
    """In a hash, None deletes its field. In a sorted set these are the scores."""


_RECORD = TypeAdapter(BackupRecord)


def records_of(store: Store, shard: int, key: str, name: str) -> Iterator[BackupRecord]:
    """All that a key holds."""
    match store.call(shard, "TYPE", key):
        case b"string":
            yield BackupRecord(name, "string", [], [store.call(shard, "GET", key)])
        case b"list":
            for start in range(0, store.call(shard, "LLEN", key), CHUNK):
                yield BackupRecord(name, "list", [], store.call(shard, "LRANGE", key, start, start + CHUNK - 1))
        case b"hash":
            yield from (BackupRecord(name, "hash", [*chunk], [*chunk.values()]) for chunk in store.scan(shard, key))
        case b"zset":
            chunks = store.scan(shard, key, "ZSCAN")
            yield from (BackupRecord(name, "zset", [*chunk], [*chunk.values()]) for chunk in chunks)


@contextmanager
def writing(path: Path) -> Iterator[Callable[[BackupRecord], None]]:
    with writing_privately(path) as file, zipfile.ZipFile(file, "w") as archive:
        numbers = count()
        yield lambda record: archive.writestr(str(next(numbers)), msgpack.packb(record))
        archive.writestr(_LAST_MEMBER, str(next(numbers)))


def read(path: Path) -> Iterator[BackupRecord]:
    """Each record's checksum is checked as it is read."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _RECORD_BYTES for member in archive.infolist()):
                raise ValueError("a record is too large")
            for number in range(int(archive.read(_LAST_MEMBER))):
                yield _RECORD.validate_python(msgpack.unpackb(archive.read(str(number))))
    except OSError as error:
        raise StreamRecError(f"Cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError):
        raise damaged(path) from None


def damaged(path: Path) -> StreamRecError:
    return StreamRecError(f"{path} is damaged, cut short, or not a stream-rec backup. Nothing was changed.")

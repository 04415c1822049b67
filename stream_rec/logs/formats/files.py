"""From a path or standard input to bytes, and from bytes to blocks of whole lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from stream_rec.contracts import limits
from stream_rec.errors import StreamRecError

BLOCK_BYTES = 16 * 1024 * 1024
Stream = io.BufferedReader | gzip.GzipFile


class TextBlock(NamedTuple):
    text: str
    """Whole lines. Only a file's last line can lack its line break."""
    first_line: int
    last: bool

    @property
    def open_ended(self) -> bool:
        return bool(self.text[self.text.rfind("\n") + 1 :].strip())


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def open_bytes(path: Path) -> Iterator[Stream]:
    """The file's bytes, unpacked if they are gzip. A failure to read them becomes an error that names the file."""
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except EOFError:
        raise StreamRecError(f"{name_of(path)} is cut short: its gzip data ends early") from None
    except (OSError, zlib.error) as error:
        raise StreamRecError(f"Cannot read {name_of(path)}: {getattr(error, 'strerror', None) or error}") from None


def check_encoding(encoding: str) -> None:
    try:
        b"\n".decode(encoding, "ignore")  # Unlike `codecs`, this refuses names such as "hex".
    except LookupError:
        raise StreamRecError(f"--encoding: {encoding!r} is unknown. Usual ones: cp1252, latin-1, utf-16") from None


def text_blocks(
    stream: Stream, name: str, encoding: str, longest: float = limits.LINE_CHARACTERS
) -> Iterator[TextBlock]:
    """Decode the stream, with every kind of line break as a line feed and no byte-order mark."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line, unfinished, last = 1, "", False
    while not last:
        data = stream.read(BLOCK_BYTES)
        last = not stream.peek(1)
        try:
            text = unfinished + decoder.decode(data, last).replace("\ufeff", "")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise StreamRecError(
                f"{name}, line {line}: this is not {encoding} text. "
                "Name the file's encoding, such as --encoding cp1252, --encoding latin-1 or --encoding utf-16"
            ) from None
        end = len(text) if last else text.rfind("\n") + 1
        text, unfinished = text[:end], text[end:]
        if text or last:
            yield TextBlock(text, line, last)
        if not last:
            line += text.count("\n")
        if len(unfinished) > longest:
            raise StreamRecError(f"{name}, line {line}: longer than {limits.LINE_CHARACTERS:,} characters")

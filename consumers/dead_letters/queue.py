"""Rejected messages: their form, and where they go."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from typing import NamedTuple, Self

from confluent_kafka import OFFSET_BEGINNING, Message

from stream_rec.contracts import limits
from stream_rec.errors import BrokerUnavailable, Unavailable
from stream_rec.kafka.publisher import Publisher, chunks
from stream_rec.kafka.topics import Topics, partition_of
from stream_rec.settings import Settings
from stream_rec.store.commit.offsets import Origin, partition_id_of

_CHUNK_BYTES = 128 * 1024
_CHUNK_SECONDS = 15.0
"""Each chunk has this long to arrive, so a link of 40 KB/s drains any flood."""
_LETTER_BYTES = 900_000
"""Kafka takes a million by default."""
_KEY_BYTES = 4_096


def _as_text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


class DeadLetter(NamedTuple):
    id: str
    """A hash of the message, so rejecting it again gives the same id."""
    cause: str
    topic: str
    partition: int
    offset: int
    time: float
    value: str
    """Whole, unless the letter would then be too large for Kafka. A byte that is not UTF-8 is a lone surrogate."""
    key: str | None = None
    """For a source whose mapping reads keys."""

    @classmethod
    def of(cls, message: Message, cause: str, arrival: float, value: bytes | None, key: bytes | None) -> Self:
        location, start = (*partition_of(message), message.offset() or 0), (value or b"")[: limits.MESSAGE_BYTES]
        digest = blake2b(repr((location, message.timestamp())).encode() + start, digest_size=12).hexdigest()
        letter = cls(
            digest, cause, *location, arrival, _as_text(value or b""), _as_text(key[:_KEY_BYTES]) if key else None
        )
        if len(value or b"") > len(start) and len(letter.encode()) > _LETTER_BYTES:
            return letter._replace(value=_as_text(start))
        return letter

    @property
    def origin(self) -> Origin:
        return Origin(partition_id_of(self.topic, self.partition), self.offset, self.time)

    @property
    def contents(self) -> tuple[bytes, bytes]:
        """The value and the key, as they came."""
        return self.value.encode(errors="surrogateescape"), (self.key or "").encode(errors="surrogateescape")

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()


class DeadLetterQueue:
    """The dead-letter topic. Local mode also writes a file, since its broker keeps nothing on disk."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._file = settings.deployment.dead_letter_file
        self._publisher = Publisher(settings, _CHUNK_SECONDS)
        self._sent: set[bytes | None] = set()
        """The ids that a failed `put` did deliver, so that trying again makes progress."""

    def put(self, letters: Sequence[DeadLetter]) -> None:
        """Block until the letters are safe: only then may their offsets be committed."""
        if not letters:
            return
        self._send(letters)
        if self._file is None:
            return
        try:
            with self._file.open("ab") as file:
                # The line break comes first, to end a line that a crash cut short.
                file.writelines(b"\n" + letter.encode() for letter in letters)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise Unavailable(f"Cannot write dead letters: {error}") from None

    def read(self) -> Iterator[DeadLetter]:
        """Yield each letter once, even if a crash caused it to be written twice."""
        seen = set()
        for text in self._texts():
            try:
                letter = DeadLetter(**json.loads(text))
            except (ValueError, TypeError):
                continue  # Cut short by a crash, and so written again; or another program's message.
            if letter.id not in seen:
                seen.add(letter.id)
                yield letter

    def close(self) -> None:
        self._publisher.close()

    def _send(self, letters: Sequence[DeadLetter]) -> None:
        topic = self._settings.dead_letter_topic
        # A key lets even a compacted topic take and keep every letter.
        unsent = ((key, letter.encode()) for letter in letters if (key := letter.id.encode()) not in self._sent)
        try:
            for chunk, _ in chunks(unsent, _CHUNK_BYTES):
                self._publisher.send(topic, chunk)
                self._sent.update(key for key, _ in chunk)
        except BrokerUnavailable:
            with closing(Topics(self._settings)) as topics:
                topics.ensure(topic, "Write")  # It may have been deleted since we started.
            raise
        self._sent.clear()

    def _texts(self) -> Iterator[bytes]:
        if self._file is None:
            with closing(Topics(self._settings)) as topics:
                starts = dict.fromkeys(topics.partitions(self._settings.dead_letter_topic), OFFSET_BEGINNING)
                yield from (message.value() or b"" for message in topics.read(starts))
        elif self._file.exists():
            with self._file.open("rb") as file:
                yield from file

"""Files of messages, read through a source's mapping."""

from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import blake2b
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from stream_rec.config.sources import Source
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.events import EVENT, TopicEvent
from stream_rec.contracts.messages import Yield
from stream_rec.contracts.times import epoch_seconds, to_unambiguous
from stream_rec.errors import Rejected, StreamRecError
from stream_rec.logs.formats.block import ORIGIN_SCHEMA, RowBlock
from stream_rec.logs.formats.records import Record, RecordBlock
from stream_rec.logs.formats.tables import read_messages
from stream_rec.logs.options import LogOptions
from stream_rec.sources.connect import unwrapped
from stream_rec.sources.mapper import Mapper

_ROLES = {"user": "user_id", "item": "item_id", "visitor": "anonymous_id"}
_ROLES |= {name: name for name in ("type", "rating", "weight", "dwell_seconds")}
_TRIED_MESSAGES = 1_000


def mapping_for(path: Path, options: LogOptions, rules: EventRules) -> Source | None:
    """The source that was named, or else the first of the settings' that finds events in the file's first messages."""
    tried = [source for source in options.sources if source.yields == "events"]
    if options.source or options.columns or not tried or not path.is_file():
        return options.source
    with closing(read_messages(path, options)) as blocks:
        records = [each for each in next(blocks, RecordBlock([], "")).records[:_TRIED_MESSAGES] if not each.fault]
    with suppress(ValidationError, Rejected, IndexError):
        rules.interpret(EVENT.validate_python(records[0].fields), 0)
        return None  # These are our own events.
    mappers = map(Mapper, tried)
    return next((each.source for each in mappers if any(map_record(each, one, rules)[0] for one in records)), None)


def map_record(mapper: Mapper, record: Record, rules: EventRules) -> tuple[list[Yield], str | None]:
    """What it yields, or its fault."""
    try:
        return ([], record.fault) if record.fault else (mapper.map(unwrapped(record.fields), rules), None)
    except Rejected as error:
        return [], str(error)


class MappedFiles:
    """Reads the files of one log. An event that is in them twice, with one `event_id`, counts once."""

    def __init__(self, options: LogOptions, rules: EventRules) -> None:
        self._options, self._rules = options, rules
        self._seen: set[bytes] = set()

    def read(self, path: Path, source: Source) -> Iterator[RowBlock]:
        if source.yields == "items":
            raise StreamRecError(f"{source.name} yields items, and no events. Give such a file to `stream-rec catalog`")
        mapper, skipped, repeats = Mapper(source), 0, 0
        for records, kind, open_ended in read_messages(path, self._options):
            rows: list[tuple[object, ...]] = []
            for record in records:
                events, fault = map_record(mapper, record, self._rules)
                skipped += not (events or fault)
                new = [event for event in events if "user_id" in event and self._is_new(event)]
                repeats += len(events) - len(new)
                rows += [(record.line, record.text[:1_000], None, *_cells(event)) for event in new]
                rows += [(record.line, record.text, fault, *[None] * (len(_ROLES) + 1))] if fault else []
            frame = pl.DataFrame(rows, ORIGIN_SCHEMA | dict.fromkeys([*_ROLES, "timestamp"], pl.String), orient="row")
            layout = (
                f"{kind}, mapped by {source.name}; {skipped:,} messages do not concern us, {repeats:,} events repeat"
            )
            yield RowBlock(frame if frame["timestamp"].count() else frame.drop("timestamp"), layout, open_ended)

    def _is_new(self, event: TopicEvent) -> bool:
        if event.get("event_id") is None:
            return True
        named = repr([str(event.get(name)) for name in ("user_id", "event_id", "item_id", "type")])
        count = len(self._seen)
        self._seen.add(blake2b(named.encode(), digest_size=12).digest())
        return len(self._seen) > count


def _cells(event: TopicEvent) -> list[str | None]:
    given = event.get("timestamp")
    cells = [*map(event.get, _ROLES.values()), None if given is None else to_unambiguous(epoch_seconds(given))]
    return [None if cell is None else str(cell) for cell in cells]

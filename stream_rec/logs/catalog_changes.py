"""A file of changes to a product table, such as Debezium's."""

from pathlib import Path

import polars as pl
from pydantic_core import to_json

from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import key_of
from stream_rec.errors import StreamRecError
from stream_rec.kafka.publisher import KeyedMessage
from stream_rec.logs.bad_rows import BadRows
from stream_rec.logs.formats.block import ORIGIN_SCHEMA
from stream_rec.logs.formats.files import name_of
from stream_rec.logs.formats.tables import read_messages
from stream_rec.logs.mapped import map_record
from stream_rec.logs.options import LogOptions
from stream_rec.sources.mapper import Mapper


def read_changes(path: Path, options: LogOptions) -> tuple[list[KeyedMessage], list[str]]:
    """The commands in file order, and a report on any bad rows."""
    if not options.source or options.source.yields != "items":
        raise StreamRecError("This mapping yields events, and no items. Give such a file to `stream-rec replay`")
    mapper, rules, bad_rows = Mapper(options.source), EventRules(), BadRows(options.bad_rows, [path])
    messages: list[KeyedMessage] = []
    faults = []
    for block in read_messages(path, options):
        for record in (record for record in block.records if record.text != "null"):  # Tombstones, with no key.
            commands, fault = map_record(mapper, record, rules)
            messages += [(key_of(command), to_json(command)) for command in commands]
            faults += [(record.line, record.text, fault)] if fault else []
    bad_rows.add(name_of(path), pl.DataFrame(faults, ORIGIN_SCHEMA, orient="row"))
    bad_rows.stop_unless_skipped([])
    return messages, bad_rows.report()

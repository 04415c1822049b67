"""`POST /v1/events` with a `preset` or a `source`: messages in another's shape."""

import time
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.routing import Match
from starlette.types import Scope

from stream_rec.config.sources import PRESETS, Source
from stream_rec.contracts import limits
from stream_rec.contracts.answers import Receipt
from stream_rec.contracts.batches import BadEntry
from stream_rec.contracts.event_order import stamp_in_order
from stream_rec.contracts.messages import Yield, key_of
from stream_rec.errors import Rejected
from stream_rec.kafka.publisher import KeyedMessage
from stream_rec.service.access import ADMIN_ONLY
from stream_rec.service.backend import Backend, BackendDep
from stream_rec.service.bodies import RawBodyRoute, check_size, parse_json, refused
from stream_rec.sources.choice import named_source
from stream_rec.sources.connect import unwrapped
from stream_rec.sources.mapper import Mapper, check_all
from stream_rec.sources.snowplow import enriched_event

PARAMETERS = [
    {"name": name, "in": "query", "description": description, "schema": {"type": "string", **schema}}
    for name, description, schema in (
        ("preset", "The body is messages in this shape.", {"enum": PRESETS}),
        ("source", "The body is messages like those of the source with this topic.", {}),
    )
]
"""For the schema of the plain route, which stands for both."""


class _MappedRoute(RawBodyRoute):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        if match is Match.NONE or QueryParams(scope["query_string"]).keys() & {"preset", "source"}:
            return match, found
        return Match.NONE, {}


router = APIRouter(prefix="/v1", route_class=_MappedRoute, dependencies=[ADMIN_ONLY], include_in_schema=False)


@router.post("/events")
async def send_messages(
    request: Request,
    backend: BackendDep,
    preset: Annotated[str | None, Query()] = None,
    source: Annotated[str | None, Query()] = None,
    wait: bool = False,
) -> Receipt:
    try:
        mapping = named_source(backend.settings.sources, preset, source)
    except Rejected as error:
        raise refused("source" if preset is None else "preset", str(error)) from None
    assert mapping
    messages, skipped = await backend.reads.run(partial(_map_all, backend, mapping), await request.body())
    return await backend.write(messages, wait) | {"skipped": skipped}


def _map_all(backend: Backend, source: Source, body: bytes) -> tuple[list[KeyedMessage], int]:
    """What to write, and how many messages yielded nothing."""
    mapper, rules = Mapper(source), backend.rules()
    made: list[tuple[int, Yield]] = []
    skipped = 0
    for place, message in enumerate(_messages(source, body)):
        try:
            own = mapper.map(enriched_event(message) if isinstance(message, _Line) else unwrapped(message), rules)
            check_all(own, rules)
        except Rejected as error:
            raise BadEntry(error, place) from None
        made += [(place, each) for each in own]
        skipped += not own
    stamp_in_order([each for _, each in made if "user_id" in each], time.time())
    return [(key_of(each), check_size(to_json(each), place)) for place, each in made], skipped


class _Line(str):
    """An enriched event with tabs."""


def _messages(source: Source, body: bytes) -> list[Any]:
    if source.format == "snowplow" and not body.lstrip(b" \r\n").startswith((b"{", b"[")):
        messages: Any = [_Line(line) for line in body.decode(errors="replace").split("\n") if line.strip()]
    else:
        try:
            messages = parsed if isinstance(parsed := parse_json(body), list) else [parsed]
        except ValueError as error:
            raise BadEntry(error) from None
    if len(messages) > limits.BATCH_LENGTH:
        raise BadEntry(f"has {len(messages):,} entries, and the limit is {limits.BATCH_LENGTH:,}")
    return list(messages)

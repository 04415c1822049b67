"""Request bodies, which are JSON whatever their content type says, so that a plain `curl -d` works."""

from collections.abc import Callable, Container, Coroutine, Iterable
from typing import Annotated, Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BeforeValidator
from pydantic_core import from_json, to_json

from stream_rec.contracts import limits
from stream_rec.contracts.batches import BadEntry
from stream_rec.contracts.events import Event, ItemUpdate, Name, UserUpdate
from stream_rec.contracts.list_options import BATCH, Scenario
from stream_rec.contracts.requests import Pair
from stream_rec.service import examples

EVERYWHERE = {"wait", "_"}
"""Any route takes these, since callers often add one to every request. `_` is the usual cache buster."""


class RawBodyRoute(APIRoute):
    """Refuses unknown parameters. Hides the content type, so that FastAPI hands the bytes to the validators below.

    Their parser, unlike FastAPI's, refuses NaN, lone surrogates and deep nesting, and what it builds is freed
    before the route runs.
    """

    checks_parameters = True

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = EVERYWHERE | {parameter.alias for parameter in self.dependant.query_params}

        async def handle_as_bytes(request: Request) -> Response:
            if self.checks_parameters:
                check_parameters(request.query_params, known)
            headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            return await handle(Request({**request.scope, "headers": headers}, request.receive))

        return handle_as_bytes


def refused(name: str, cause: str, kind: str = "rejected") -> RequestValidationError:
    return RequestValidationError([{"loc": ("query", name[:100]), "msg": cause, "type": kind}])


def check_parameters(names: Iterable[str], known: Container[str]) -> None:
    """A misspelled filter that was passed over would give a wrong list in silence."""
    if unknown := next((name for name in names if name not in known), None):
        raise refused(unknown, "is no parameter of this route: see /docs", "unknown")


def check_size(message: bytes, place: int) -> bytes:
    if len(message) > limits.MESSAGE_BYTES:
        raise BadEntry(f"has {len(message):,} bytes, and the limit is {limits.MESSAGE_BYTES:,}", place)
    return message


def parse_json(body: bytes) -> Any:
    if body.count(b"[") + body.count(b"{") > limits.BODY_BRACKETS:
        raise ValueError(f"has more than the limit of {limits.BODY_BRACKETS:,} opening brackets")
    try:
        return from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None


def _parse_batch(body: bytes) -> list[Any]:
    """One object is a batch of one. Unknown fields count towards a message's size, as they do on the topic."""
    parsed = parse_json(body)
    batch = parsed if isinstance(parsed, list) else [parsed]
    if len(batch) > limits.BATCH_LENGTH:
        raise ValueError(f"has {len(batch):,} entries, and the limit is {limits.BATCH_LENGTH:,}")
    if len(body) > limits.MESSAGE_BYTES:
        for place, entry in enumerate(batch):
            check_size(to_json(entry), place)
    return batch


def _one_or_many(kind: Any) -> BeforeValidator:
    return BeforeValidator(_parse_batch, json_schema_input_type=kind | Annotated[list[kind], BATCH])


AS_JSON = BeforeValidator(parse_json)
_PAIR = {"user_id": examples.USER, "item_id": examples.ITEM}
_ITEM = {"item_id": examples.ITEM, "title": "An example", "available": False, "properties": {"price": 12.5}}
_USER = {"user_id": examples.USER, "attributes": {"country": "NO"}}
_SCENARIO = {"name": examples.SCENARIO, "filter": "NOT categories = 'sale'", "n": 5}

Events = Annotated[list[Event], BATCH, _one_or_many(Event), examples.body(_PAIR | {"type": "click"})]
ItemUpdates = Annotated[list[ItemUpdate], BATCH, _one_or_many(ItemUpdate), examples.body(_ITEM)]
UserUpdates = Annotated[list[UserUpdate], BATCH, _one_or_many(UserUpdate), examples.body(_USER)]
Scenarios = Annotated[list[Scenario], BATCH, _one_or_many(Scenario), examples.body(_SCENARIO)]
Pairs = Annotated[list[Pair], BATCH, _one_or_many(Pair), examples.body([_PAIR])]
UserId = Annotated[Name, examples.query(examples.USER, "The user's id.")]
ItemId = Annotated[Name, examples.query(examples.ITEM, "The item's id.")]
ScenarioName = Annotated[Name, examples.query(examples.SCENARIO, "The scenario's name.")]

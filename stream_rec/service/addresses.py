"""A list's parameters in an address: reading them, and describing them in the schema."""

from collections.abc import Container, Mapping
from typing import Any
from urllib.parse import parse_qs

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.types import Scope

from stream_rec.contracts.requests import ListRequest
from stream_rec.service.bodies import EVERYWHERE, parse_json, refused

_REPEATABLE = {"category", "exclude", "fields", "item_id", "candidates"}
_AS_JSON = {"params", "boosts", "pins", "max_per", "history"}


def read_address(scope: Scope) -> ListRequest:
    fields: dict[str, Any] = {}
    for name, values in parse_qs(scope["query_string"].decode("latin-1"), keep_blank_values=True).items():
        if name in _REPEATABLE:
            fields[name] = values
        elif len(set(values)) > 1:
            raise refused(name, "is given twice")
        elif name in _AS_JSON:
            try:
                fields[name] = parse_json(values[0].encode())
            except ValueError as error:
                raise refused(name, str(error)) from None
        elif name not in EVERYWHERE:
            fields[name] = values[0]
    try:
        return ListRequest.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]) from None


def with_address(scope: Scope, body: ListRequest) -> ListRequest:
    """A POST may give some of its parameters in its address."""
    address, given = read_address(scope).given(), body.given()
    for name in address.keys() & given.keys():
        if address[name] != given[name]:
            raise refused(name, "has another value in the body")
    return body.model_copy(update=address)


def describe_address(examples: Mapping[str, Any], left_out: Container[str]) -> list[dict[str, Any]]:
    """OpenAPI's `parameters`. Those with an example come first."""
    parameters = []
    for name, schema in ListRequest.model_json_schema()["properties"].items():
        description = schema["description"] + " As JSON." * (name in _AS_JSON)
        if name in _AS_JSON or name in _REPEATABLE:
            schema = {"type": "string"} if name in _AS_JSON else {"type": "array", "items": {"type": "string"}}
        if name not in left_out:
            example = {"example": examples[name]} if name in examples else {}
            parameters.append({"name": name, "in": "query", "description": description, "schema": schema, **example})
    return sorted(parameters, key=lambda parameter: "example" not in parameter)

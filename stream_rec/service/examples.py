"""What /docs fills in. Each works on any model, and touches only the user, item and scenario that are named here."""

from typing import Any

from fastapi import Body, Query

USER, ITEM, SCENARIO = "example-user", "example-item", "example-scenario"


def body(example: Any) -> Any:
    return Body(openapi_examples={"small": {"summary": "A small example", "value": example}})


def query(example: str, description: str) -> Any:
    return Query(description=description, openapi_examples={"small": {"summary": "An example", "value": example}})

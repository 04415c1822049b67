"""The routes that write. Each checks its whole batch before any of it goes to the topic."""

import time
from collections.abc import Iterable, Mapping
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic_core import to_json

from stream_rec.contracts.answers import Receipt
from stream_rec.contracts.batches import interpret_all
from stream_rec.contracts.event_order import stamp_in_order
from stream_rec.service import mapped_writes
from stream_rec.service.access import ADMIN_ONLY
from stream_rec.service.backend import Backend, BackendDep
from stream_rec.service.bodies import (
    Events,
    ItemId,
    ItemUpdates,
    RawBodyRoute,
    ScenarioName,
    Scenarios,
    UserId,
    UserUpdates,
    check_size,
)

router = APIRouter(prefix="/v1", route_class=RawBodyRoute, tags=["Writes"], dependencies=[ADMIN_ONLY])

Wait = Annotated[bool, Query(description="Answer only once the write is in Redis, where every read sees it.")]


@router.post("/events", openapi_extra={"parameters": mapped_writes.PARAMETERS})
async def send_events(backend: BackendDep, events: Events, wait: Wait = False) -> Receipt:
    """Learn from one event, or from a list."""

    def check() -> None:
        interpret_all(backend.rules(), events)
        stamp_in_order(events, time.time())

    await backend.reads.run(check)
    return await _write(backend, ((event["user_id"], event) for event in events), wait)


@router.put("/items")
async def put_items(backend: BackendDep, items: ItemUpdates, wait: Wait = False) -> Receipt:
    """Add items to the catalogue, or change the fields that are named."""
    return await _write(backend, ((item["item_id"], {"command": "put_item", "item": item}) for item in items), wait)


@router.delete("/items")
async def delete_item(backend: BackendDep, item_id: ItemId, wait: Wait = False) -> Receipt:
    """Take an item out of every list, and erase its catalogue entry."""
    return await _write(backend, [(item_id, {"command": "delete_item", "id": item_id})], wait)


@router.put("/users")
async def put_users(backend: BackendDep, users: UserUpdates, wait: Wait = False) -> Receipt:
    """Set the attributes that are named. Null removes one."""
    return await _write(backend, ((user["user_id"], {"command": "put_user", "user": user}) for user in users), wait)


@router.delete("/users")
async def delete_user(backend: BackendDep, user_id: UserId, wait: Wait = False) -> Receipt:
    """Erase a user. Older events that arrive late do not bring them back."""
    return await _write(backend, [(user_id, {"command": "delete_user", "id": user_id})], wait)


@router.put("/scenarios")
async def put_scenarios(backend: BackendDep, scenarios: Scenarios, wait: Wait = False) -> Receipt:
    """Store sets of list parameters by name. Each replaces the one of its name, whole."""
    await backend.reads.run(backend.engine.check_scenarios, scenarios)
    commands = ((each.name, {"command": "put_scenario", "scenario": each.as_given()}) for each in scenarios)
    return await _write(backend, commands, wait)


@router.delete("/scenarios")
async def delete_scenario(backend: BackendDep, name: ScenarioName, wait: Wait = False) -> Receipt:
    """Requests that name the scenario are refused from then on."""
    return await _write(backend, [(name, {"command": "delete_scenario", "id": name})], wait)


async def _write(backend: Backend, keyed: Iterable[tuple[str | int, Mapping[str, object]]], wait: bool) -> Receipt:
    messages = [(str(key).encode(), check_size(to_json(value), place)) for place, (key, value) in enumerate(keyed)]
    return await backend.write(messages, wait)

"""The page's files, which hold no data and need no key, and the routes that only it calls."""

import random
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import Json

from stream_rec.contracts import limits
from stream_rec.contracts.conditions import OWN_FIELDS
from stream_rec.query.live.model import LiveModel
from stream_rec.service.access import ADMIN_ONLY
from stream_rec.service.backend import Backend, BackendDep
from stream_rec.service.bodies import ItemId, RawBodyRoute
from stream_rec.service.dashboard.item_map import Map, MapRequest, draw_map
from stream_rec.service.dashboard.items import item_sheet, search_items
from stream_rec.store.figures.rejects import recent_rejects
from stream_rec.store.users.reads import read_records, unpack_rows, user_ids
from stream_rec.store.users.samples import recent_users, some_users

router = APIRouter(route_class=RawBodyRoute, include_in_schema=False)

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_PROPERTY_NAMES = 100
_CANDIDATES = 200
_INFORMATIVE_EVENTS = 6
"""A history of this length is enough to show a taste."""


@router.get("/")
async def page() -> Response:
    return await static_file("index.html")


@router.get("/dashboard/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=_HEADERS)


@router.get("/dashboard/figures", dependencies=[ADMIN_ONLY])
async def figures(backend: BackendDep) -> dict[str, Any]:
    return await backend.monitoring.run(_read_figures, backend)


@router.get("/dashboard/recent-user", dependencies=[ADMIN_ONLY])
async def recent_user(backend: BackendDep, other_than: str = "") -> dict[str, str | None]:
    return {"user_id": await backend.reads.run(_pick_user, backend.engine.live, other_than)}


@router.post("/dashboard/map", dependencies=[ADMIN_ONLY])
async def next_map(backend: BackendDep, request: Annotated[Json[MapRequest], Body()]) -> Map:
    return await backend.scans.run(draw_map, backend.engine.live, request)


@router.get("/dashboard/items", dependencies=[ADMIN_ONLY])
async def items(
    backend: BackendDep, text: Annotated[str, Query(max_length=limits.ID_CHARACTERS)] = ""
) -> dict[str, Any]:
    return {"items": await backend.scans.run(search_items, backend.engine.live, text)}


@router.get("/dashboard/item", dependencies=[ADMIN_ONLY])
async def item(backend: BackendDep, item_id: ItemId) -> dict[str, Any]:
    return await backend.reads.run(item_sheet, backend.engine.live, item_id)


def _read_figures(backend: Backend) -> dict[str, Any]:
    status, manifest, live = backend.status.read(), backend.store.manifest(), backend.engine.live
    with live.with_users([]) as (snapshot, _):
        properties = [name for name in snapshot.catalog.columns.names() if name not in OWN_FIELDS]
    return status | {
        "rejects": recent_rejects(backend.store),
        "rating_scale": (manifest.settings if manifest else backend.settings).rating_scale,
        "variant_names": list(backend.settings.variants),
        "missing_scenarios": backend.engine.split.missing(live.item_cache.scenarios),
        "properties": properties[:_PROPERTY_NAMES],
        "command_flags": backend.settings.deployment.command_flags,
        "note": backend.settings.page_note,
        "version": (live.item_cache.heads[0] or b"").decode(),
    }


def _pick_user(live: LiveModel, other_than: str) -> str | None:
    """Someone with a history to show, and recent if there is such a one."""
    unwanted = live.refresh().key(other_than)
    fallback: list[bytes] = []
    for sample in (recent_users, some_users):
        keys = [key for key in sample(live.store, _CANDIDATES) if key != unwanted]
        found = read_records(live.store, keys)
        with live.lock:
            keys, rows = unpack_rows(live.item_cache, found)
        if informative := list(compress(keys, rows["events"] >= _INFORMATIVE_EVENTS)):
            return user_ids(live.store, [random.choice(informative)])[0]
        fallback = fallback or keys
    return user_ids(live.store, [random.choice(fallback)])[0] if fallback else None

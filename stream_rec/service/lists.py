"""The routes that give lists of items. Each takes the same parameters, by GET or POST."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json
from starlette.types import Scope

from stream_rec.contracts.answers import Lists, Page, Recommendations, SimilarItems
from stream_rec.contracts.list_options import StrategyName
from stream_rec.contracts.requests import ListRequest, PageRequest
from stream_rec.query.live.engine import Asked
from stream_rec.service import examples
from stream_rec.service.access import require_admin
from stream_rec.service.addresses import describe_address, read_address, with_address
from stream_rec.service.backend import Backend, BackendDep
from stream_rec.service.bodies import AS_JSON, EVERYWHERE, RawBodyRoute, check_parameters, refused


class _ListRoutes(RawBodyRoute):
    checks_parameters = False


router = APIRouter(prefix="/v1", route_class=_ListRoutes, tags=["Lists"])


class ListRoute(NamedTuple):
    name: str
    strategy: StrategyName | None
    answer_type: Any
    example: Mapping[str, Any]
    description: str

    async def answer_get(self, backend: Backend, scope: Scope) -> Response:
        """The middleware calls this directly, since FastAPI's routing and parsing cost as much as the list does."""
        request = read_address(scope)
        if not (self.strategy or request.user_id or request.strategy or request.scenario or request.history):
            raise refused("user_id", "Field required", "missing")
        return await self.answer(backend, scope, request)

    async def answer(self, backend: Backend, scope: Scope, request: ListRequest) -> Response:
        if request.explain:
            require_admin(scope)
        answer: Mapping[str, object] = await backend.recommend(Asked(request, self.strategy))
        if self.strategy:
            answer = {name: answer[name] for name in self.answer_type.__annotations__}
        return Response(to_json(answer), media_type="application/json")


ROUTES = (
    ListRoute(
        "recommendations", None, Recommendations, {"user_id": examples.USER},
        "A user's list, or one for a visitor's `history`. An unknown user gets what suits most people.",
    ),
    ListRoute(
        "similar-items", "similar", SimilarItems, {"item_id": [examples.ITEM]},
        "For an item's page: what its visitors go on to, and what is like it. An unknown item gets what is trending.",
    ),
    ListRoute(
        "bought-together", "bought_together", SimilarItems, {"item_id": [examples.ITEM]},
        "What is bought in one basket with an item, or with a cart's.",
    ),
    ListRoute(
        "trending", "trending", Page, {"n": 5},
        "Items by their share of recent events. With `type=purchase`, the bestsellers.",
    ),
)  # fmt: skip


def _add_routes(route: ListRoute) -> None:
    async def by_get(request: Request, backend: BackendDep) -> Response:
        return await route.answer_get(backend, request.scope)

    async def by_post(
        request: Request, backend: BackendDep, body: Annotated[ListRequest, AS_JSON, examples.body(route.example)]
    ) -> Response:
        return await route.answer(backend, request.scope, with_address(request.scope, body))

    left_out = {"strategy"} if route.strategy else set()
    left_out |= set() if route.strategy in (None, "trending") else {"type"}
    shared = {"response_model": route.answer_type, "description": route.description, "name": route.name}
    address = {"parameters": describe_address(route.example, left_out)}
    router.get(f"/{route.name}", openapi_extra=address, **shared)(by_get)
    router.post(f"/{route.name}", **shared)(by_post)


for each in ROUTES:
    _add_routes(each)

_PAGE = {"user_id": examples.USER, "lists": [{"n": 4}, {"strategy": "trending", "n": 4}]}


@router.post("/page", response_model=Lists)
async def page(
    request: Request, backend: BackendDep, body: Annotated[PageRequest, AS_JSON, examples.body(_PAGE)]
) -> Response:
    """Several lists in one call, with no item twice. A list with an `item_id` is for that item's page."""
    check_parameters(request.query_params, EVERYWHERE)
    if any(spec.explain for spec in body.lists):
        require_admin(request.scope)
    return Response(to_json(await backend.page(body)), media_type="application/json")

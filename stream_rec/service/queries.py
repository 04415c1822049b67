"""The routes that read the model."""

from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ConfigDict, ValidationError
from pydantic_core import to_json
from starlette.types import Scope

from stream_rec.contracts.answers import (
    ItemRecord,
    Page,
    Prediction,
    Predictions,
    Recommendations,
    SimilarItems,
    SimilarUsers,
    UserRecord,
)
from stream_rec.contracts.events import Name
from stream_rec.contracts.requests import (
    CartRequest,
    ListRequest,
    PageRequest,
    QueryString,
    SimilarItemsRequest,
    SimilarUsersRequest,
    UserListRequest,
)
from stream_rec.service.access import ADMIN_ONLY, require_admin
from stream_rec.service.backend import Backend, BackendDep
from stream_rec.service.bodies import ListBody, Pairs, RawBodyRoute, check_parameters

router = APIRouter(prefix="/v1", route_class=RawBodyRoute, tags=["Queries"])

_REPEATABLE = {"category", "exclude"}


class _GetRequest(ListRequest):
    """Parsed straight into the full request. Parameters of other routes are passed over."""

    model_config = ConfigDict(extra="ignore")

    user_id: Name


@router.get("/recommendations", response_model=Recommendations)
async def recommend(request: Request, backend: BackendDep, _query: Annotated[UserListRequest, Query()]) -> Response:
    """A user's list. An unknown user gets what suits most people. `explain` needs an admin key."""
    return await answer_list_request(backend, request.scope)


async def answer_list_request(backend: Backend, scope: Scope) -> Response:
    """The middleware calls this directly, since FastAPI's routing and parsing cost as much as the list does."""
    given = parse_qs(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    check_parameters(given)
    fields = {name: values if name in _REPEATABLE else values[-1] for name, values in given.items()}
    try:
        query = _GetRequest.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]) from None
    return Response(to_json(await _list(scope, backend, query)), media_type="application/json")


@router.post("/recommendations")
async def recommend_with_body(
    request: Request, backend: BackendDep, query: ListBody, address: Annotated[QueryString, Query()]
) -> Recommendations:
    """The same, and also a list for a visitor's `history`, or given `candidates` in order. Nothing is stored."""
    from_address = request.query_params.keys() - query.model_fields_set
    return await _list(request.scope, backend, query.model_copy(update=address.model_dump(include=from_address)))


async def _list(scope: Scope, backend: Backend, query: ListRequest) -> Recommendations:
    if query.explain:
        require_admin(scope)
    return await backend.recommend(query)


@router.get("/predict")
async def predict(backend: BackendDep, user_id: Name, item_id: Name) -> Prediction:
    """The rating that a user would give an item."""
    (prediction,) = await backend.reads.run(backend.engine.predict, [{"user_id": user_id, "item_id": item_id}])
    return prediction


@router.post("/predict")
async def predict_many(backend: BackendDep, pairs: Pairs) -> Predictions:
    """Ratings for a list of pairs."""
    return {"predictions": await backend.reads.run(backend.engine.predict, pairs)}


@router.get("/trending")
async def trending(backend: BackendDep, query: Annotated[PageRequest, Query()]) -> Page:
    """Items by their share of recent events."""
    return await backend.reads.run(backend.engine.trending, query)


@router.get("/similar-items")
async def similar_items(backend: BackendDep, query: Annotated[SimilarItemsRequest, Query()]) -> SimilarItems:
    """For an item's page: what its visitors go on to, and what is like it. An unknown item gets what is trending."""
    return await backend.reads.run(backend.engine.similar_items, query)


@router.get("/bought-together")
async def bought_together(backend: BackendDep, query: Annotated[CartRequest, Query()]) -> SimilarItems:
    """What is bought in one basket with an item, or with a cart's."""
    return await backend.reads.run(backend.engine.bought_together, query)


@router.get("/similar-users", dependencies=[ADMIN_ONLY])
async def similar_users(backend: BackendDep, query: Annotated[SimilarUsersRequest, Query()]) -> SimilarUsers:
    """Users by their cosine to one user. Needs an admin key."""
    return await backend.scans.run(backend.engine.similar_users, query)


@router.get("/users", dependencies=[ADMIN_ONLY])
async def read_user(backend: BackendDep, user_id: Name) -> UserRecord:
    """All that is held on a user. Needs an admin key."""
    return await backend.reads.run(backend.engine.user, user_id)


@router.get("/items")
async def read_item(backend: BackendDep, item_id: Name) -> ItemRecord:
    """What the catalogue says of an item."""
    return await backend.reads.run(backend.engine.item, item_id)


@router.get("/status")
async def status(backend: BackendDep) -> dict[str, Any]:
    """Counts, lag, rolling accuracy and the results of the A/B test. `lag` is null while the broker is away."""
    return await backend.monitoring.run(backend.status.read)

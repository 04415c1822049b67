"""The routes that read the model."""

from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError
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
    ListRequest,
    PageRequest,
    QueryString,
    SimilarItemsRequest,
    SimilarUsersRequest,
    UserListRequest,
)
from stream_rec.service.access import ADMIN_ONLY, require_admin
from stream_rec.service.backend import Backend, Shared
from stream_rec.service.bodies import ListBody, Pairs, RawBodyRoute

router = APIRouter(prefix="/v1", route_class=RawBodyRoute, tags=["Queries"])

_PLAIN_PARAMETERS = UserListRequest.model_fields.keys() - {"explain"}
_REPEATABLE = {"category", "exclude"}


@router.get("/recommendations")
async def recommend(request: Request, backend: Shared, query: Annotated[UserListRequest, Query()]) -> Recommendations:
    """A user's list. An unknown user gets what suits most people. `explain` needs an admin key."""
    return await _list(request, backend, query.in_full())


async def recommend_quickly(backend: Backend, scope: Scope) -> Response | None:
    """`recommend` for a valid request that needs no admin key, at a fraction of FastAPI's cost."""
    given = parse_qs(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    if "user_id" not in given or not given.keys() <= _PLAIN_PARAMETERS:
        return None
    try:
        query = ListRequest(**{name: values if name in _REPEATABLE else values[-1] for name, values in given.items()})
    except ValidationError:
        return None
    return Response(to_json(await backend.recommend(query)), media_type="application/json")


@router.post("/recommendations")
async def recommend_with_body(
    request: Request, backend: Shared, query: ListBody, address: Annotated[QueryString, Query()]
) -> Recommendations:
    """The same, and also a list for a visitor's `history`, or given `candidates` in order. Nothing is stored."""
    from_address = request.query_params.keys() - query.model_fields_set
    return await _list(request, backend, query.model_copy(update=address.model_dump(include=from_address)))


async def _list(request: Request, backend: Backend, query: ListRequest) -> Recommendations:
    if query.explain:
        require_admin(request.scope)
    return await backend.recommend(query)


@router.get("/predict")
async def predict(backend: Shared, user_id: Name, item_id: Name) -> Prediction:
    """The rating that a user would give an item."""
    (prediction,) = await backend.queries.run(backend.engine.predict, [{"user_id": user_id, "item_id": item_id}])
    return prediction


@router.post("/predict")
async def predict_many(backend: Shared, pairs: Pairs) -> Predictions:
    """Ratings for a list of pairs."""
    return {"predictions": await backend.queries.run(backend.engine.predict, pairs)}


@router.get("/trending")
async def trending(backend: Shared, query: Annotated[PageRequest, Query()]) -> Page:
    """Items by their share of recent events."""
    return await backend.queries.run(backend.engine.trending, query)


@router.get("/similar-items")
async def similar_items(backend: Shared, query: Annotated[SimilarItemsRequest, Query()]) -> SimilarItems:
    """Items by their cosine to one item. An unknown item gets what is trending."""
    return await backend.queries.run(backend.engine.similar_items, query)


@router.get("/similar-users", dependencies=[ADMIN_ONLY])
async def similar_users(backend: Shared, query: Annotated[SimilarUsersRequest, Query()]) -> SimilarUsers:
    """Users by their cosine to one user. Needs an admin key."""
    return await backend.neighbours.run(backend.engine.similar_users, query)


@router.get("/users", dependencies=[ADMIN_ONLY])
async def read_user(backend: Shared, user_id: Name) -> UserRecord:
    """All that is held on a user. Needs an admin key."""
    return await backend.queries.run(backend.engine.user, user_id)


@router.get("/items")
async def read_item(backend: Shared, item_id: Name) -> ItemRecord:
    """What the catalogue says of an item."""
    return await backend.queries.run(backend.engine.item, item_id)


@router.get("/status")
async def status(backend: Shared) -> dict[str, Any]:
    """Counts, lag, rolling accuracy and the results of the A/B test. `lag` is null while the broker is away."""
    return await backend.figures.run(backend.status.read)

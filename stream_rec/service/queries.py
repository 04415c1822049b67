"""The routes that read the model, other than lists of items."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic_core import to_json
from typing_extensions import TypedDict

from stream_rec.contracts.answers import ItemRecord, Prediction, Predictions, SimilarUsers, UserRecord
from stream_rec.contracts.events import Name
from stream_rec.contracts.list_options import Length, Scenario
from stream_rec.service.access import ADMIN_ONLY
from stream_rec.service.backend import BackendDep
from stream_rec.service.bodies import ItemId, Pairs, RawBodyRoute, UserId

router = APIRouter(prefix="/v1", route_class=RawBodyRoute, tags=["Queries"])


class Scenarios(TypedDict):
    scenarios: list[Scenario]


@router.get("/predict")
async def predict(backend: BackendDep, user_id: UserId, item_id: ItemId) -> Prediction:
    """The rating that a user would give an item."""
    (prediction,) = await backend.reads.run(backend.engine.predict, [{"user_id": user_id, "item_id": item_id}])
    return prediction


@router.post("/predict")
async def predict_many(backend: BackendDep, pairs: Pairs) -> Predictions:
    """Ratings for a list of pairs."""
    return {"predictions": await backend.reads.run(backend.engine.predict, pairs)}


@router.get("/similar-users", dependencies=[ADMIN_ONLY])
async def similar_users(
    backend: BackendDep,
    user_id: UserId,
    n: Length = 10,
    threshold: Annotated[float, Query(ge=-1, le=1, description="The lowest cosine to return.")] = 0.0,
) -> SimilarUsers:
    """Users by their cosine to one user. Needs an admin key."""
    return await backend.scans.run(backend.engine.similar_users, user_id, n, threshold)


@router.get("/users", dependencies=[ADMIN_ONLY])
async def read_user(backend: BackendDep, user_id: UserId) -> UserRecord:
    """All that is held on a user. Needs an admin key."""
    return await backend.reads.run(backend.engine.user, user_id)


@router.get("/items")
async def read_item(backend: BackendDep, item_id: ItemId) -> ItemRecord:
    """What the catalogue says of an item."""
    return await backend.reads.run(backend.engine.item, item_id)


@router.get("/scenarios", response_model=Scenario | Scenarios)
async def read_scenarios(
    backend: BackendDep, name: Annotated[Name | None, Query(description="Give only this one.")] = None
) -> Response:
    """The stored scenarios, each with the parameters that were given."""
    stored = await backend.reads.run(backend.engine.scenarios)
    if name is not None and name not in stored:
        raise HTTPException(404, "No scenario has this name.")
    answer = stored[name].as_given() if name else {"scenarios": [each.as_given() for each in stored.values()]}
    return Response(to_json(answer), media_type="application/json")


@router.get("/status")
async def status(backend: BackendDep) -> dict[str, Any]:
    """Counts, lag, rolling accuracy and the results of the A/B test. `lag` is null while the broker is away."""
    return await backend.monitoring.run(backend.status.read)

"""From a request, which names items by id, to the pipeline's query."""

import secrets
from collections.abc import Iterable, Sequence

import numpy as np

from stream_rec.contracts import cursor, limits
from stream_rec.contracts.batches import interpret_all
from stream_rec.contracts.events import Interaction
from stream_rec.contracts.requests import ListRequest, PageRequest
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, Indices
from stream_rec.model.state.users import User
from stream_rec.query.list_query import ListQuery
from stream_rec.query.live.model import LiveSnapshot
from stream_rec.query.live.variants import ListPlan


def page_query(snapshot: LiveSnapshot, request: PageRequest, user: User | None = None) -> ListQuery:
    """For the parameters that every list takes."""
    query = ListQuery(snapshot, user or scoring.new_user(snapshot.model), request.n)
    query.categories, query.shown = request.category, cursor.decode(request.cursor)
    if request.exclude:
        # An id may hold commas, so `a,b` means two items only where it names none.
        known = snapshot.names.by_id
        query.excluded = _rows(
            snapshot, (name for text in request.exclude for name in ([text] if text in known else text.split(",")))
        )
    return query


def anchored_query(snapshot: LiveSnapshot, request: PageRequest, item_ids: Sequence[str]) -> ListQuery:
    query = page_query(snapshot, request)
    query.anchors = [item for item in map(snapshot.catalog.known, dict.fromkeys(item_ids)) if item is not None]
    return query


def user_query(snapshot: LiveSnapshot, request: ListRequest, plan: ListPlan, user: User | None) -> ListQuery:
    query = page_query(snapshot, request, user)
    if request.history:
        query.user = _after(snapshot, query.user, request.history)
    query.include_seen, query.explain = request.include_seen, request.explain
    query.diversity, query.novelty, query.exploration = plan.diversity, plan.novelty, plan.exploration
    # Visitors with no id cannot be told apart, so each request of theirs explores afresh.
    visitor = secrets.token_hex(8) if request.user_id is None else request.user_id
    query.seed = f"{visitor}:{query.user.row['events'][0]}:{request.cursor}"
    if request.candidates is not None:
        query.candidates = np.unique(_rows(snapshot, request.candidates))
        if request.candidates and "n" not in request.model_fields_set:
            query.n = min(len(request.candidates), limits.LIST_LENGTH)
        if not request.category:
            excluded, shown = set(request.exclude), set(query.shown)
            query.unknown_candidates = {
                -place: item_id
                for place, item_id in enumerate(dict.fromkeys(request.candidates), 1)
                if item_id not in excluded and -place not in shown and snapshot.catalog.is_unheard_of(item_id)
            }
    return query


def _after(snapshot: LiveSnapshot, user: User, history: Sequence[Interaction]) -> User:
    """The user after the request's own events, which are not stored."""
    meanings = interpret_all(snapshot.manifest.settings, history, "history")
    met = [
        (0, item, *meaning)
        for event, (_, *meaning) in zip(history, meanings, strict=True)
        if (item := snapshot.names.index(str(event["item_id"]))) is not None
    ]
    return scoring.fold_in(snapshot.model, user, EventBatch(*map(np.array, zip(*met, strict=True)))) if met else user


def _rows(snapshot: LiveSnapshot, item_ids: Iterable[str]) -> Indices:
    return np.array([row for row in map(snapshot.names.index, item_ids) if row is not None], np.int32)

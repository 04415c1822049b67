"""One user's list, from the request to the answer. Nothing here reads Redis."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_rec.contracts import limits
from stream_rec.contracts.answers import Reason, Recommendations, ScoredItem
from stream_rec.contracts.batches import interpret_all
from stream_rec.contracts.events import Interaction
from stream_rec.contracts.list_ids import ServedList, make_list_id
from stream_rec.contracts.requests import ListRequest
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.state.users import User
from stream_rec.query import controls
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.index.catalog import passing
from stream_rec.query.live.model import Snapshot
from stream_rec.query.live.variants import Plan
from stream_rec.query.selection import Selection
from stream_rec.store.packing import NO_INDICES

_REASONS = 3


class Asker(NamedTuple):
    """A user as one request sees them: as stored, if they are, and after the request's own history."""

    user: User
    known: bool


def asker_of(snapshot: Snapshot, stored: User | None, history: Sequence[Interaction]) -> Asker:
    user = stored or scoring.new_user(snapshot.model)
    signals = interpret_all(snapshot.rules, history, "history") if history else []
    met = [
        (0, item, *signal)
        for event, (kind, *signal) in zip(history, signals, strict=True)
        if kind != "impression" and (item := snapshot.table.index(str(event["item_id"]))) is not None
    ]
    if met:
        user = scoring.fold_in(snapshot.model, user, EventBatch(*map(np.array, zip(*met, strict=True))))
    return Asker(user, stored is not None)


def make_list(
    snapshot: Snapshot, request: ListRequest, plan: Plan, asker: Asker, scanned: Ranked | None = None
) -> Recommendations:
    """The `rating` and `neighbours` strategies choose from `scanned`, which is too slow to make under the lock."""
    user, n = asker.user, _length(request)
    selection = selection_for(snapshot, request, user)
    if plan.diversity or plan.novelty:
        pool = _best(snapshot, selection, plan, user, scanned, n + controls.SPARE)
        ranked = controls.reorder(snapshot.model, pool, n, plan.diversity, plan.novelty)
    else:
        ranked = _best(snapshot, selection, plan, user, scanned, n)
    tried = 0
    if plan.strategy == "ranking" and request.candidates is None:
        seed = f"{request.user_id}:{user.row['events'][0]}:{request.cursor}"
        if choices := controls.new_items(snapshot.model, selection.item_filter, ranked.items, plan.exploration, seed):
            ranked, tried = _with_new_items(snapshot, user, ranked, choices)
    rows, items = ranked.items.tolist(), selection.describe(ranked)
    for item in items[len(items) - tried :]:
        item["exploring"] = True
    if request.explain:
        for row, item in zip(rows, items, strict=True):
            item["because"] = _reasons(snapshot, user, row) if plan.strategy == "ranking" else []
    if request.candidates and not request.category:
        _append_unknown(snapshot, request, selection.shown, rows, items)
    return {
        **selection.page(rows, items, n),
        "known_user": asker.known,
        "strategy": plan.strategy,
        "variant": plan.variant,
        "list_id": plan.variant and make_list_id(snapshot.list_key, ServedList(plan.test, plan.variant, time.time())),
    }


def selection_for(snapshot: Snapshot, request: ListRequest, user: User) -> Selection:
    hidden = NO_INDICES if request.include_seen else scoring.hidden_items(user, time.time())
    return Selection(snapshot, request, hidden, request.candidates)


def best_rated(snapshot: Snapshot, request: ListRequest, selection: Selection, user: User) -> Ranked:
    """Needs no lock: it only reads rows, and a commit that lands meanwhile just makes some ratings newer."""
    return selection.best(_length(request) + controls.SPARE, partial(scoring.predict, snapshot.model, user.row))


def best_trending(snapshot: Snapshot, selection: Selection, n: int) -> Ranked:
    return selection.best(n, partial(scoring.trending, snapshot.model), snapshot.ranking.trending)


def _length(request: ListRequest) -> int:
    whole = request.candidates and "n" not in request.model_fields_set
    return min(len(request.candidates or ()), limits.LIST_LENGTH) if whole else request.n


def _best(snapshot: Snapshot, selection: Selection, plan: Plan, user: User, scanned: Ranked | None, n: int) -> Ranked:
    model = snapshot.model
    if plan.strategy == "trending":
        return best_trending(snapshot, selection, n)
    if scanned is None:
        query = scoring.query(model, user)
        return selection.best(n, partial(scoring.score, model, query), partial(snapshot.ranking.best, query))
    chosen = selection.allows(scanned.items)[:n]
    items, scores = scanned.items[chosen], scanned.scores[chosen]
    if plan.strategy == "rating" or len(items) == n:
        return Ranked(items, scores)
    # What no neighbour liked follows with a score of 0, so that the list is full.
    others = _best(snapshot, selection, plan, user, None, n).items
    others = others[np.isin(others, items, invert=True)][: n - len(items)]
    return Ranked(np.concatenate([items, others]), np.pad(scores, (0, len(others))))


def _with_new_items(
    snapshot: Snapshot, user: User, ranked: Ranked, choices: Sequence[np.ndarray]
) -> tuple[Ranked, int]:
    """The list with its last places given to the better item of each choice, and the number of those places."""
    drawn = np.concatenate(choices)
    scores = scoring.score(snapshot.model, scoring.query(snapshot.model, user), drawn)
    score_of = dict(zip(drawn.tolist(), scores.tolist(), strict=True))
    winners = {max(choice.tolist(), key=score_of.__getitem__) for choice in choices}
    tried = sorted(winners, key=lambda item: (-score_of[item], item))
    items, scores = ranked.items.copy(), ranked.scores.copy()
    items[-len(tried) :], scores[-len(tried) :] = tried, [score_of[item] for item in tried]
    return Ranked(items, scores), len(tried)


def _reasons(snapshot: Snapshot, user: User, item: int) -> list[Reason]:
    sources, amounts = scoring.contributions(snapshot.model, user, item)
    nameable = passing(snapshot.catalog_index.item_filter((), NO_INDICES, time.time()), sources)
    totals: dict[int, float] = {}
    for source, amount in zip(sources[nameable].tolist(), amounts[nameable].tolist(), strict=True):
        totals[source] = totals.get(source, 0.0) + amount
    greatest = sorted(totals, key=totals.__getitem__, reverse=True)[:_REASONS]
    return [
        {**snapshot.catalog_index.describe(source), "contribution": totals[source]}
        for source in greatest
        if totals[source] > 0
    ]


def _append_unknown(
    snapshot: Snapshot, request: ListRequest, shown: Sequence[int], rows: list[int], items: list[ScoredItem]
) -> None:
    """Candidates that the model has not heard of come last, in their given order, so that reranking loses none."""
    lowest = min((item["score"] for item in items), default=0.0)
    excluded, earlier, n = set(request.exclude), set(shown), _length(request)
    for place, item_id in enumerate(dict.fromkeys(request.candidates or ())):
        wanted = len(items) < n and item_id not in excluded and -1 - place not in earlier
        if wanted and snapshot.catalog_index.is_unheard_of(item_id):
            rows.append(-1 - place)
            items.append({"item_id": item_id, "score": lowest, "known_item": False})

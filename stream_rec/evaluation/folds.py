"""Cross-validation of the batch fit. Each figure comes from the model that `fit` would store, through the scorer."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.pages import TOP, evenly_spaced
from stream_rec.evaluation.protocol import Scale, pair_codes, rating_errors, select
from stream_rec.evaluation.stream import RATINGS_ONLY
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.model.offline.batch_fit import fit_model
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.base import Strategy
from stream_rec.query.strategies.ranking import Ranking

PRECISION_USERS = 2_000
_PAIRS_AT_ONCE = 100_000


class FoldFigures(NamedTuple):
    rmse: float | None = None
    mae: float | None = None
    precision_at_10: float | None = None
    rated_precision_at_10: float | None = None


class Fold(NamedTuple):
    figures: FoldFigures
    losses: list[float]
    baselines: dict[str, FoldFigures]


class _SameScores(Strategy):
    """A baseline that gives every user the same list."""

    def __init__(self, query: ListQuery, scores: np.ndarray) -> None:
        super().__init__(query)
        self._scores = scores

    def score(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self._scores[items])


def assign_folds(events: EventBatch, folds: int) -> np.ndarray:
    """A random fold for each event. One user's events on one item stay together, or one would give the other away."""
    pairs, pair_of_event = np.unique(pair_codes(events), return_inverse=True)
    if len(pairs) < folds:
        raise StreamRecError(f"{folds} folds need at least as many pairs of user and item, and there are {len(pairs)}")
    return np.asarray(np.random.default_rng(0).permutation(len(pairs))[pair_of_event] % folds)


def score_fold(
    train: EventBatch, test: EventBatch, scale: Scale, settings: ModelSettings, epochs: int, baselines: bool
) -> Fold:
    model, losses = fit_model(settings, scale, train, epochs)
    model.reserve(int(test.users.max()) + 1, int(test.items.max()) + 1)
    is_liked, is_rated = _is_liked(train, test), ~np.isnan(test.ratings)
    rated, liked = select(test, is_rated), select(test, is_liked)
    liked_by_user = csr_array((liked.weights, (liked.users, liked.items)), (len(model.users), len(model.items)))

    def on_ratings(fitted: Model) -> FoldFigures:
        if not is_rated.any():
            return FoldFigures()
        predicted = held_out_predictions(fitted, rated)
        precision = rated_precision(rated.users, predicted, is_liked[is_rated])
        return FoldFigures(*rating_errors(predicted, rated.ratings), rated_precision_at_10=precision)

    others = {}
    if baselines:
        if is_rated.any():
            plain = settings.model_copy(update=RATINGS_ONLY | {"implicit_term": False})
            others["no_implicit_term"] = on_ratings(fit_model(plain, scale, train, epochs).model)
        counts = np.bincount(train.items[train.weights > 0], minlength=len(model.items)).astype(np.float32)
        others["most_popular"] = FoldFigures(
            precision_at_10=_list_precision(model, liked_by_user, counts),
            rated_precision_at_10=rated_precision(rated.users, counts[rated.items], is_liked[is_rated]),
        )
    return Fold(on_ratings(model)._replace(precision_at_10=_list_precision(model, liked_by_user)), losses, others)


def held_out_predictions(model: Model, test: EventBatch) -> np.ndarray:
    model.reserve(int(test.users.max()) + 1, 0)
    parts = (select(test, slice(at, at + _PAIRS_AT_ONCE)) for at in range(0, len(test.users), _PAIRS_AT_ONCE))
    return np.concatenate([scoring.predict(model, model.users[part.users], part.items) for part in parts])


def held_out_rmse(model: Model, test: EventBatch) -> float:
    """Every event of `test` must have a rating."""
    return rating_errors(held_out_predictions(model, test), test.ratings)[0]


def rated_precision(users: np.ndarray, scores: np.ndarray, is_liked: np.ndarray) -> float | None:
    """The share liked among each user's ten best scored, for users with more than ten. Ties count against."""
    order = np.lexsort((is_liked, -scores, users))
    counts = np.bincount(users)
    firsts = (counts.cumsum() - counts)[counts > TOP]
    return float(is_liked[order][firsts[:, None] + np.arange(TOP)].mean()) if len(firsts) else None


def average(folds: list[FoldFigures]) -> FoldFigures:
    known = ([value for value in values if value is not None] for values in zip(*folds, strict=True))
    return FoldFigures(*(sum(values) / len(values) if values else None for values in known))


def _is_liked(train: EventBatch, test: EventBatch) -> np.ndarray:
    """Held-out events of positive weight, unless rated below the training mean."""
    ratings = train.ratings[~np.isnan(train.ratings)]
    below_mean = test.ratings < (np.float32(ratings.mean(dtype=np.float64)) if len(ratings) else -np.inf)
    return (test.weights > 0) & ~below_mean


def _list_precision(model: Model, liked: csr_array, same_scores: np.ndarray | None = None) -> float | None:
    """The share of top-ten places that hold a liked item, among users who have one."""
    users = evenly_spaced(np.flatnonzero(np.diff(liked.indptr)), PRECISION_USERS)
    hits, snapshot = 0, Snapshot(model, indexed=True)
    for user in users.tolist():
        query = ListQuery(snapshot, model.user(user), TOP, float(model.shared["clock"][0]), include_seen=False)
        top = choose_items(Ranking(query) if same_scores is None else _SameScores(query, same_scores)).items
        hits += len(set(top.tolist()).intersection(liked.indices[liked.indptr[user] : liked.indptr[user + 1]].tolist()))
    return hits / (TOP * len(users)) if len(users) else None

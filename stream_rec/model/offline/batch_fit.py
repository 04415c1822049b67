"""Batch SVD++: one online pass fills the whole model, and several epochs then refit its rating parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.config.model import ModelSettings
from stream_rec.model.batch import EventBatch, EventDetails
from stream_rec.model.model import Model
from stream_rec.model.offline.variational import ITEM_BIAS, USER_BIAS, Factorisation
from stream_rec.model.scoring import rating_mean_and_spread
from stream_rec.model.simd.vectors import BOUND
from stream_rec.model.state.entries import MOST_INFLUENCE
from stream_rec.model.state.initial import USER_FACTOR_VARIANCE


class Fitted(NamedTuple):
    model: Model
    losses: list[float]
    """The RMSE on the training ratings in each epoch. Empty for a log without ratings."""


def fit_model(
    settings: ModelSettings,
    rating_scale: tuple[float, float],
    events: EventBatch,
    epochs: int,
    details: EventDetails | None = None,
    terms: Mapping[int, bytes] | None = None,
) -> Fitted:
    """A model to serve and to go on learning from. `events` are in time order, and `terms` by item."""
    model = Model(settings, rating_scale)
    for item, own in (terms or {}).items():
        model.reserve(0, item + 1)
        model.content.put(item, own)
    model.learn(events, details=details)
    ratings, weights = _matrices(model)
    if not ratings.nnz or np.ptp(ratings.data) == 0:
        return Fitted(model, [])
    mean, spread = rating_mean_and_spread(model.shared, model.params)
    ratings.data = ((ratings.data - mean) / spread).clip(-BOUND, BOUND)
    start = model.items["bias"], model.items["factors"][:, : settings.factors]
    factorisation = Factorisation(ratings, weights if settings.implicit_term else None, *start)
    losses = [spread * factorisation.run_epoch() for _ in range(epochs)]
    _install(model, factorisation, weights)
    return Fitted(model, losses)


def _matrices(model: Model) -> tuple[csr_array, csr_array]:
    """Ratings and weights, users by items. In the histories, re-ratings and repeats are already settled."""
    entries, lengths = model.user_table.item_histories()
    starts, shape = np.concatenate([[0], lengths.cumsum()]), (len(model.users), len(model.items))
    rated = np.flatnonzero(~np.isnan(entries["rating"]) & (entries["weight"] != 0))
    ratings = csr_array((entries["rating"][rated], entries["item"][rated], rated.searchsorted(starts)), shape)
    weights = entries["weight"].clip(-MOST_INFLUENCE, MOST_INFLUENCE)
    return ratings, csr_array((weights, entries["item"].copy(), starts), shape)


def _install(model: Model, fit: Factorisation, weights: csr_array) -> None:
    """Write the fit in the learner's terms, so that the same ratings are predicted and newcomers fit in."""
    users, items, factors, count = model.users, model.items, fit.users.factors, model.settings.factors
    profiles, item_factors = fit.users.means[:, factors], fit.items.means[:, factors]
    # Newcomers start at zero, so the typical user and item are moved there, and the biases make up for it.
    typical_user, typical_item = fit.users.means.mean(axis=0), item_factors.mean(axis=0)
    profiles = profiles - typical_user[factors]
    users["bias"] = fit.users.means[:, USER_BIAS] - typical_user[USER_BIAS] + profiles @ typical_item
    items["bias"] = fit.items.means @ typical_user
    users["bias_variance"], items["bias_variance"] = (
        fit.users.variances[:, USER_BIAS],
        fit.items.variances[:, ITEM_BIAS],
    )
    users["contrast"] = 0
    model.shared["output_weights"] = 0  # The corrector had learned the errors of the online pass.
    if not count:
        return

    # Only the product of the two sides is fixed. Users get the spread that the learner expects of a new one.
    stretch = (USER_FACTOR_VARIANCE / np.mean(profiles**2 + fit.users.variances[:, factors])) ** 0.5
    rated = items["ratings"] > 0
    items["factors"][rated, :count] = ((item_factors[rated] - typical_item) / stretch).clip(-BOUND, BOUND)
    items["variances"][rated, :count] = fit.items.variances[rated, factors] / stretch**2
    items["implicit"][:, :count] = (fit.users.implicit[:, factors] * stretch).clip(-BOUND, BOUND)
    users["implicit_sum"] = weights @ items["implicit"]
    users["implicit_norm"], users["stale_events"] = (weights**2).sum(axis=1), 0
    implicit_term = users["implicit_sum"][:, :count] / np.sqrt(np.maximum(users["implicit_norm"], 1))[:, None]
    users["factors"][:, :count] = (profiles * stretch - implicit_term).clip(-BOUND, BOUND)
    users["factor_variance"] = fit.users.variances[:, factors].mean(axis=1) * stretch**2

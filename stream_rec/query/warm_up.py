"""Compiling the kernels, or loading them from their cache, before a user has to wait for that."""

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies import STRATEGIES
from stream_rec.query.strategies.similar import Similar


def warm_up() -> None:
    """Run every kind of query on a small model."""
    model = Model(ModelSettings(), (0, 1))
    for item in range(4):
        model.catalog.describe_item(item, ())
    user = scoring.fold_in(model, scoring.new_user(model), EventBatch._make(np.ones((len(EventBatch._fields), 1))))
    query = ListQuery(Snapshot(model, indexed=True), user, n=2, anchor=0)
    for strategy in [kind(query) for kind in STRATEGIES.values()] + [Similar(query)]:
        choose_items(strategy)
        strategy.contributions(0)

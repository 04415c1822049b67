"""Compiling the kernels, or loading them from their cache, before a user has to wait for that."""

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.registry import STRATEGIES
from stream_rec.store.warm_up import warm_up_codec


def warm_up() -> None:
    """Run every kind of query on a small model."""
    warm_up_codec()
    model = Model(ModelSettings(), (0, 1))
    for item in range(4):
        model.catalog.describe_item(item, ())
        model.content.put(item, bytes(4))
    user = scoring.fold_in(model, scoring.new_user(model), EventBatch._make(np.ones((len(EventBatch._fields), 1))))
    query = ListQuery(Snapshot(model, indexed=True), user, n=2, anchors=[0])
    query.snapshot.catalog.groups.with_variants(np.zeros(1, np.int32))
    scoring.type_shares(model, None, "purchase")
    for strategy in (kind(query) for kind in STRATEGIES.values()):
        strategy.explain(Ranked(*choose_items(strategy)[:2]))

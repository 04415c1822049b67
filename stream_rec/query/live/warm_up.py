"""Compiling the kernels, or loading them from their cache, before a user has to wait for that."""

import numpy as np

from stream_rec.contracts.requests import ListRequest
from stream_rec.model import scoring
from stream_rec.query.lists import asker_of, make_list
from stream_rec.query.live.model import Snapshot
from stream_rec.query.live.variants import Plan
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache


def warm_up(store: Store) -> None:
    """Ask every kind of question of a small model that is never stored."""
    item_cache = ItemCache(store)
    names, _ = item_cache.items.unknown("abcd", ())
    item_cache.admit(names)
    for item in range(len(names)):
        item_cache.model.catalog.describe_item(item, ())
    snapshot = Snapshot(item_cache)
    request = ListRequest(history=[{"item_id": "a", "type": "click"}], explain=True)
    asker = asker_of(snapshot, None, request.history)
    for strategy in ("ranking", "trending"):
        make_list(snapshot, request, Plan(None, strategy, 0, 0, 0), asker)
    scoring.user_vectors(snapshot.model, asker.user.row)
    scoring.predict_all(snapshot.model, asker.user)
    snapshot.similarity.nearest(
        np.ones(1, np.float32), snapshot.catalog_index.item_filter((), np.zeros(0, np.int32), 0.0), 1
    )

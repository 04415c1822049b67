"""What bends a list away from the pure order of its scores: diversity, novelty, and places for new items."""

from hashlib import shake_128

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.model import Model
from stream_rec.query.index.blocks import ItemFilter, Ranked
from stream_rec.query.index.catalog import passing
from stream_rec.query.live.variants import stable_fraction

SPARE = 200
"""How many more items than the list needs are fetched for `reorder` to choose from."""
NEW_EVENTS = 5
"""An item is new until it has had this many events."""
_DRAWS = 64


def reorder(model: Model, pool: Ranked, n: int, diversity: float, novelty: float) -> Ranked:
    """Choose `n` of the pool by maximal marginal relevance, with relevance traded for rarity first."""
    if len(pool.items) < 2:
        return pool
    merit = (1 - novelty) * _spanning_one(pool.scores) - novelty * _spanning_one(scoring.priors(model, pool.items))
    if diversity:
        chosen = _spread_out(merit, scoring.similarity_vectors(model, pool.items), n, diversity)
    else:
        chosen = np.argsort(-merit, kind="stable")[:n].astype(np.int32)
    return Ranked(pool.items[chosen], pool.scores[chosen])


def new_items(model: Model, item_filter: ItemFilter, shown: Indices, share: float, seed: str) -> list[Indices]:
    """For each place that this list gives to a new item, two to choose from. The same seed draws the same ones."""
    # A short list is left alone, and so are the first places of any.
    places = min(int(share * len(shown) + stable_fraction(seed)), len(shown) // 5)
    if not places:
        return []
    # Distances from the newest row are spread evenly in their logarithm, so the newest items come up most.
    fractions = np.frombuffer(shake_128(seed.encode()).digest(4 * _DRAWS * places), "<u4") / 2**32
    size = len(model.items)
    drawn = (size - np.floor((size + 1) ** fractions)).clip(0).astype(np.int32)
    drawn = drawn[model.items["events"][drawn] < NEW_EVENTS]
    if not len(drawn):
        return []
    drawn = drawn[passing(item_filter._replace(left_out=np.concatenate([item_filter.left_out, shown])), drawn)]
    return [drawn[start : start + 2] for start in range(0, min(len(drawn), 2 * places), 2)]


def _spanning_one(values: Floats) -> Floats:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1), np.float32)


def _spread_out(merit: Floats, vectors: Floats, n: int, diversity: float) -> Indices:
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)
    worth, likeness = (1 - diversity) * merit, np.zeros_like(merit)
    chosen = [int(merit.argmax())]
    while len(chosen) < min(n, len(merit)):
        worth[chosen[-1]] = -np.inf
        likeness = np.maximum(likeness, directions @ directions[chosen[-1]])
        chosen.append(int((worth - diversity * likeness).argmax()))
    return np.array(chosen, np.int32)

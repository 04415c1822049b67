"""`diversity` and `novelty`: maximal marginal relevance, with relevance traded for rarity first."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.top import unit_rows
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.rules.base import Rule, Shortlist
from stream_rec.query.strategies.base import Strategy


class Diversity(Rule):
    spare_items = 200

    def applies(self, strategy: Strategy) -> bool:
        return bool(strategy.query.diversity or strategy.query.novelty)

    def apply(self, strategy: Strategy, item_filter: ItemFilter, shortlist: Shortlist, pinned: list[int]) -> Shortlist:
        query, model, (items, scores, _) = strategy.query, strategy.model, shortlist
        if len(items) < 2:
            return shortlist
        merit = (1 - query.novelty) * _rescaled(scores) - query.novelty * _rescaled(scoring.priors(model, items))
        if query.diversity:
            chosen = _spread_out(merit, unit_rows(scoring.similarity_vectors(model, items)), query.n, query.diversity)
        else:
            chosen = np.argsort(-merit, kind="stable")[: query.n].astype(np.int32)
        return Shortlist(items[chosen], scores[chosen])


def _rescaled(values: Floats) -> Floats:
    """From 0 to 1."""
    return np.asarray((values - values.min()) / (np.ptp(values) or 1), np.float32)


def _spread_out(merit: Floats, directions: Floats, n: int, diversity: float) -> Indices:
    worth, likeness = (1 - diversity) * merit, np.zeros_like(merit)
    chosen = [int(merit.argmax())]
    while len(chosen) < min(n, len(merit)):
        worth[chosen[-1]] = -np.inf
        likeness = np.maximum(likeness, directions @ directions[chosen[-1]])
        chosen.append(int((worth - diversity * likeness).argmax()))
    return np.array(chosen, np.int32)

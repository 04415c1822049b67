"""The default: what the user is likeliest to want next."""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.reranking import lists
from stream_rec.model.reranking.candidates import FIRST_STAGE_ITEMS
from stream_rec.model.reranking.contributions import contributions
from stream_rec.model.reranking.inputs import NEW
from stream_rec.model.state.rows import NONE
from stream_rec.query.index.blocks import Ranked
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.stand_ins import page_items, with_stand_ins
from stream_rec.query.strategies.base import Explanation, LogOddsStrategy, Strategy
from stream_rec.query.strategies.first_stage import FirstStage
from stream_rec.query.strategies.trending import Trending

_LEAST_LEAD = 0.5
"""In log₂ of an item's chance. With less of a lead over a stranger's list, it is not there for this user."""
_LEAST_PART = 0.2
"""Of the lead, for an item of the history to be named."""


class Ranking(LogOddsStrategy):
    explores = True

    def __init__(self, query: ListQuery) -> None:
        super().__init__(query)
        self._subject = lists.Subject(with_stand_ins(query.snapshot, query.user), NEW, query.now)

    def score(self, items: Indices) -> Floats:
        return lists.score(self.model, self._subject, items)[1]

    def first_stage(self) -> Strategy:
        return FirstStage(self.query, self._subject.user, self.query.now)

    def rerank(self, items: Indices) -> Ranked:
        return Ranked(*lists.score(self.model, self._subject, items, True, self.query.include_seen is not False))

    def explain(self, ranked: Ranked) -> list[Explanation]:
        query, row = self.query, self.query.user.row
        trending = Trending(ListQuery(query.snapshot, query.user, FIRST_STAGE_ITEMS, query.now, include_seen=True))
        # A group is listed for what is known of its variants.
        known = np.array([page_items(query.snapshot, [item])[0] for item in ranked.items.tolist()], np.int32)
        leads, amounts = contributions(self.model, self._subject, known, choose_items(trending).items)
        last_items = row["recent"][0, row["recent_weights"][0] > 0]
        explanations = trending.explain(Ranked(known, ranked.scores))
        has_taste = row["taste"].any() or (row["recent_weights"] > 0).any() or (row["tags"] != NONE).any()
        for place, is_met in enumerate(np.isin(ranked.items, self.query.user.history["item"])):
            if is_met:
                explanations[place] = Explanation("met_before", {})
            elif has_taste and leads[place] >= _LEAST_LEAD:
                named = amounts[place] >= _LEAST_PART * max(leads[place], 1)
                parts = dict(zip(last_items[named].tolist(), amounts[place, named].tolist(), strict=True))
                explanations[place] = Explanation("history" if parts else "taste", parts)
        return explanations

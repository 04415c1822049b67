"""The list pipeline, with and without indexes, and as something to extend."""

import numpy as np
import pytest

from stream_rec.query import pipeline
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.rules.base import Rule, Shortlist
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.base import SparseStrategy, Strategy
from stream_rec.query.strategies.registry import STRATEGIES
from tests.model.making import START, shop, trained


@pytest.fixture(scope="module")
def model():
    return trained(shop(10_000, 2_000))


@pytest.mark.parametrize("kind", [*STRATEGIES.values()])
@pytest.mark.parametrize(
    "options", [{}, {"diversity": 0.3}, {"exploration": 0.2}, {"shown": (0, 1), "include_seen": True}]
)
def test_an_index_changes_no_list(model, kind, options):
    scanned, indexed = Snapshot(model), Snapshot(model, indexed=True)
    for user in range(0, 1_000, 100):
        anchor = int(model.user(user).history["item"][0])
        first, second = (
            choose_items(kind(ListQuery(snapshot, model.user(user), 10, START, [anchor], **options)))
            for snapshot in (scanned, indexed)
        )
        assert first.items.tolist() == second.items.tolist()
        assert len(first.items) == 10 or issubclass(kind, SparseStrategy)
        assert first.scores == pytest.approx(second.scores, abs=1e-5)


def test_a_new_strategy_and_a_new_rule_get_filters_and_lengths_for_free(model, monkeypatch):
    class MostEvents(Strategy):
        def score(self, items):
            return self.model.items["events"][items].astype(np.float32)

    class EvenRowsOnly(Rule):
        spare_items = 100

        def applies(self, strategy):
            return True

        def apply(self, strategy, item_filter, shortlist, pinned):
            kept = np.flatnonzero(shortlist.items % 2 == 0)[: strategy.query.n]
            return Shortlist(shortlist.items[kept], shortlist.scores[kept])

    monkeypatch.setattr(pipeline, "RULES", (EvenRowsOnly(),))
    by_events = [item for item in np.argsort(-model.items["events"], kind="stable") if item % 2 == 0]
    query = ListQuery(Snapshot(model), model.user(0), 5, excluded=np.array(by_events[:1], np.int32), include_seen=True)
    assert choose_items(MostEvents(query)).items.tolist() == by_events[1:6]

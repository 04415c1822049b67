"""The indexes against a plain scan with the model's own scorer, while the model keeps learning."""

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.model.top import nearest, top_n
from stream_rec.query.index.blocks import ItemFilter
from stream_rec.query.index.cosine import CosineIndex
from stream_rec.query.index.ranking import RankingIndex

USERS = 300


def events(chance, count, items, start, seconds):
    """Ten groups of users, each with its own Zipf-like favourites. A tenth of the events are dislikes."""
    users = chance.integers(USERS, size=count)
    chosen = (np.floor((items // 10) ** chance.random(count)).astype(int) * 7919 % (items // 10)) * 10 + users % 10
    weights = np.where(chance.random(count) < 0.1, -0.8, 1.0)
    times = start + np.sort(chance.random(count)) * seconds
    return EventBatch(users, chosen, np.full(count, np.nan), weights, times, np.full(count, np.inf), np.zeros(count))


@pytest.mark.parametrize("factors", [0, 20, 32])
def test_the_ranking_index_gives_the_exact_lists_as_items_change(factors):
    chance, model = np.random.default_rng(0), Model(ModelSettings(ranking_factors=factors), (1, 5))
    model.learn(events(chance, 60_000, 20_000, 0, 1e6))
    model.changes.keep_journal()
    index, clock = RankingIndex(model), 1e6
    for step, seconds in enumerate([1, 60, 1e4, 1, 1e7, 10, 10, 1e5]):
        size = len(model.items)
        model.learn(events(chance, int(chance.choice([3, 3_000])), 20_000 + 2_000 * step, clock, seconds))
        for item in chance.integers(len(model.items), size=20):
            model.catalog.describe_item(item, ())
        index.update(np.concatenate([model.changes.changed_items(), np.arange(size, len(model.items), dtype=np.int32)]))
        model.changes.mark_stored()
        clock += seconds
        members = chance.random(len(model.items)) < (1, 0.05)[step % 2]
        for slot, n in zip(chance.integers(USERS, size=12), [1, 10, 10, 300] * 3, strict=True):
            user = model.user(slot)
            item_filter = ItemFilter(
                scoring.hidden_items(model, user, clock), 0.5, scoring.listed(model).astype(float), members
            )
            allowed = scoring.listed(model) & members
            allowed[item_filter.left_out] = False
            query = scoring.query(model, user, now=0.0)
            for found, scores in (
                (index.best(query, item_filter, n), scoring.score(model, query)),
                (index.trending(item_filter, n), scoring.trending(model)),
            ):
                assert found.items.tolist() == top_n(scores, n, allowed).tolist()
                assert found.scores.tolist() == scores[found.items].tolist()


def test_the_ranking_index_reads_few_of_a_long_tail(monkeypatch):
    chance, model = np.random.default_rng(0), Model(ModelSettings(), (1, 5))
    model.reserve(0, 100_000)
    model.learn(events(chance, 100_000, 100_000, 0, 1e6))
    index, asked, priors = RankingIndex(model), [], scoring.priors

    def counting(of, items):
        asked.append(len(items) if of is model else 0)
        return priors(of, items)

    monkeypatch.setattr(scoring, "priors", counting)
    index.best(scoring.query(model, model.user(0), now=0.0), ItemFilter(np.zeros(0, np.int32)), 10)
    assert 0 < sum(asked) < 40_000


def test_the_cosine_index_gives_the_exact_neighbours_as_rows_change():
    chance, index = np.random.default_rng(0), CosineIndex(24)
    vectors = np.zeros((0, 24), np.float32)
    for added in (1, 50, 0, 5_000, 10):
        vectors = np.vstack([vectors, np.zeros((added, 24), np.float32)])
        rows = np.union1d(chance.integers(len(vectors), size=30), np.arange(len(vectors) - added, len(vectors)))
        vectors[rows] = chance.normal(size=(len(rows), 24)) * chance.lognormal(0, 3, (len(rows), 1))
        index.put(rows.astype(np.int32), vectors[rows])
        found = index.nearest(vectors[0], ItemFilter(np.zeros(1, np.int32)), 20)
        items, cosines = nearest(vectors, vectors[0], 20, allowed=np.arange(len(vectors)) > 0)
        assert found.items.tolist() == items.tolist()
        assert found.scores == pytest.approx(cosines, abs=1e-5)


def test_equal_cosines_go_in_the_given_order_of_ties():
    index, ties = CosineIndex(3), np.random.default_rng(0).permutation(500)
    index.put(np.arange(500, dtype=np.int32), np.ones((500, 3), np.float32))
    found = index.nearest(np.ones(3, np.float32), ItemFilter(np.zeros(0, np.int32), ties=ties), 5)
    assert found.items.tolist() == np.argsort(ties)[:5].tolist()

import math

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.counting_baselines import popularity, running_mean
from stream_rec.evaluation.protocol import RANKED_EVENTS, MethodOutput, Protocol, select
from stream_rec.evaluation.stream import learner_answers
from stream_rec.evaluation.transitions_baseline import transitions
from stream_rec.model.batch import MISS
from stream_rec.model.model import Model
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.ranking import Ranking
from tests.evaluation.streams import SCALE, events_of, planted


def with_repeats(count=1_500):
    random = np.random.default_rng(0)
    items = (random.random(count) ** 2 * np.linspace(5, 80, count)).astype(int)
    return Protocol(events_of(random.integers(0, 60, count), items), SCALE)


def test_ranks_match_a_plain_statement_of_the_protocol():
    protocol = with_repeats()
    counts, met, expected = {}, {}, {}
    for position, (user, item) in enumerate(zip(protocol.events.users, protocol.events.items, strict=True)):
        own = met.setdefault(user, set())
        if position >= len(protocol) / 5 and item not in own:
            rivals = counts.keys() - own
            expected[position] = sum(counts[rival] >= counts[item] for rival in rivals) if item in counts else MISS
        own.add(item)
        counts[item] = counts.get(item, 0) + 1
    assert MISS in expected.values()
    assert (
        dict(
            zip(
                protocol.ranked.tolist(),
                protocol.rank_events(popularity(protocol, protocol.ranked)).ranks.tolist(),
                strict=True,
            )
        )
        == expected
    )


@pytest.mark.parametrize("score", [0.0, math.nan])
def test_a_method_that_scores_all_items_alike_gets_no_hit(score):
    protocol = Protocol(planted(), SCALE)
    assert (
        protocol.figures(
            protocol.rank_events(np.full(protocol.item_count, score) for _ in protocol.ranked)
        ).hit_rate_at_10
        == 0
    )


def test_the_learner_s_own_ranks_are_those_of_the_served_scores():
    protocol, model = with_repeats(), Model(ModelSettings(), SCALE)
    model.reserve(protocol.user_count, protocol.item_count)

    answers, shown = learner_answers(protocol, ModelSettings()), []
    for start, stop, rank in zip([0, *protocol.ranked], protocol.ranked, answers.ranks, strict=False):
        model.learn(select(protocol.events, slice(start, stop)))
        user, item, *_, now = (column[stop] for column in protocol.events[:5])
        served, scores, _ = choose_items(
            Ranking(ListQuery(Snapshot(model), model.user(user), 100, now, include_seen=False))
        )
        assert rank == ((scores >= scores[served == item]).sum() if item in served else MISS)
        shown += served[:10].tolist() if stop in protocol.listed else []
    assert answers.shown.tolist() == shown


def test_figures_worked_by_hand():
    protocol = Protocol(events_of([0, 1, 2, 3, 4], [0, 1, 2, 3, 3], [5, np.nan, 1, 3, np.nan]), SCALE)
    answers = MethodOutput(np.array([9, 0, 4, 3, 0]), np.array([1, 3, 11, MISS]), np.array([0, 1, 1, 0]))
    assert protocol.figures(answers)[4:] == pytest.approx((3**0.5, 1, 2 / 4, (1 + 1 / 2) / 4, 2 / 4))
    assert protocol.figures(answers, start=4)[4:] == (None, None, 0, 0, 2 / 4)


def test_the_running_mean_starts_in_the_middle_of_the_scale():
    protocol = Protocol(events_of([0] * 4, range(4), [5, np.nan, 2, 1]), SCALE)
    assert running_mean(protocol).predicted[protocol.rated].tolist() == [3, 5, 3.5]


@pytest.mark.parametrize("count", [20_000, 49_000, 50_000, 130_000])
def test_the_sample_is_evenly_spaced_and_large_enough(count):
    ranked = Protocol(events_of(range(count), [0] * count), SCALE).ranked
    assert ranked[0] == count / 5
    assert min(count * 0.8, RANKED_EVENTS) <= len(ranked) < 2 * RANKED_EVENTS
    assert set(np.diff(ranked)) == {ranked[1] - ranked[0]}
    assert ranked[-1] >= count - (ranked[1] - ranked[0])


def test_trending_follows_a_change_that_the_most_popular_miss():
    protocol = Protocol(events_of(range(4_000), np.arange(4_000) // 50), SCALE)
    assert (
        protocol.figures(protocol.rank_events(popularity(protocol, protocol.ranked, half_life=10))).hit_rate_at_10 > 0.9
    )
    assert protocol.figures(protocol.rank_events(popularity(protocol, protocol.ranked))).hit_rate_at_10 == 0


def test_transitions_find_the_next_episode():
    users, steps = np.divmod(np.arange(4_000), 20)
    protocol = Protocol(events_of(users, (users * 37 + steps) % 200), SCALE)
    assert protocol.figures(protocol.rank_events(transitions(protocol))).hit_rate_at_10 > 0.9

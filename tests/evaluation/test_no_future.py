"""No method can see an event before it has answered for it."""

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation import baselines as baselines_module
from stream_rec.evaluation.baselines import baselines
from stream_rec.evaluation.folds import assign_folds
from stream_rec.evaluation.protocol import TOP, Protocol, pair_codes
from stream_rec.evaluation.runs import evaluate_folds
from stream_rec.evaluation.stream import learner_answers
from tests.evaluation.streams import SCALE, events_of, planted


def all_answers(protocol):
    return {"learner": learner_answers(protocol, ModelSettings()), **dict(baselines(protocol, ModelSettings()))}


def shuffled_ratings():
    events = planted()
    return events._replace(ratings=np.random.default_rng(1).permutation(events.ratings))


def test_on_shuffled_ratings_no_rmse_is_better_than_their_spread():
    protocol = Protocol(shuffled_ratings(), SCALE)
    errors = {name: protocol.figures(answers).rmse for name, answers in all_answers(protocol).items()}
    errors = {name: rmse for name, rmse in errors.items() if rmse is not None}
    assert len(errors) == 6
    assert min(errors.values()) >= protocol.events.ratings.std(), errors


def test_on_shuffled_ratings_the_folds_do_no_better_though_every_event_comes_twice():
    events = shuffled_ratings()
    doubled = events_of(*(np.tile(column, 2) for column in events[:3]))
    results = evaluate_folds(doubled, SCALE, ModelSettings(), 3, 10, False, lambda _: None)
    assert results.rows["stream_rec"]["rmse"] >= events.ratings.std()


def test_on_random_items_every_hit_rate_is_chance():
    random, items = np.random.default_rng(2), 200
    protocol = Protocol(events_of(random.integers(0, 500, 10_000), random.integers(0, items, 10_000)), SCALE)
    chance = np.mean([TOP / (items - len(protocol.met_before(position))) for position in protocol.ranked])
    margin = 4 * (chance / len(protocol.ranked)) ** 0.5
    for name, answers in all_answers(protocol).items():
        if answers.ranks is None:
            continue
        # Ties count against a method, so only the learner, which has none, must reach chance.
        low = chance - margin if name == "learner" else 0
        assert low < protocol.figures(answers).hit_rate_at_10 < chance + margin, name


@pytest.mark.parametrize("cut", [1_700, 2_345])
def test_another_future_changes_no_earlier_answer(cut, monkeypatch):
    # Which of several settings does best is the one thing that baselines are told in hindsight.
    monkeypatch.setattr(baselines_module, "HALF_LIVES", (100,))
    monkeypatch.setattr(baselines_module, "KOREN_RATES", ((0.02, 0.02),))
    events = planted(3_000)
    other = events._replace(users=events.users.copy(), items=events.items.copy(), ratings=events.ratings.copy())
    other.ratings[cut:] = events.ratings[cut:] % 5 + 1
    other.users[cut + 1 :], other.items[cut + 1 :] = events.users[:cut:-1], events.items[:cut:-1]
    protocol = Protocol(events, SCALE)
    others = [sample[:2] for sample in Protocol(other, SCALE).samples]
    ranked = protocol.ranked.searchsorted(cut, "right")
    for (name, first), second in zip(
        all_answers(protocol).items(), all_answers(Protocol(other, SCALE)).values(), strict=True
    ):
        if first.predicted is not None:
            assert first.predicted[: cut + 1].tolist() == second.predicted[: cut + 1].tolist(), name
            assert first.predicted[cut + 1] != second.predicted[cut + 1], name
        for number, sample in enumerate(protocol.samples):
            if name == "learner" and sample.position <= cut and (sample[:2] in others):
                assert first.pages[number].tolist() == second.pages[others.index(sample[:2])].tolist()
        if first.ranks is not None:
            assert first.ranks[:ranked].tolist() == second.ranks[:ranked].tolist(), name


def test_folds_are_even_and_keep_a_pair_s_events_together():
    random = np.random.default_rng(3)
    events = events_of(random.integers(0, 20, 2_000), random.integers(0, 20, 2_000))
    folds = assign_folds(events, 4)
    sizes = [len(set(pair_codes(events)[folds == fold])) for fold in range(4)]
    assert sum(sizes) == len(set(pair_codes(events)))
    assert max(sizes) - min(sizes) <= 1

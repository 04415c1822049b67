import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.model import scoring
from tests.model.consumers import Group
from tests.model.making import DAY, START, best, events, is_finite, part, rating, rmse, scores, tastes, trained


def test_factors_beat_biases_alone():
    stream = tastes(40_000)
    outcome, late = trained().learn(stream), slice(20_000, None)
    assert rmse(part(stream, late), outcome.predicted[late]) < 0.75 * rmse(part(stream, late), outcome.baseline[late])


@pytest.mark.parametrize(
    ("stretch", "shift", "scale"), [(20, 0, (0, 100)), (0.01, -3, (-1e6, 1e6)), (1, 9e5, (0, 1e6))]
)
def test_any_scale_is_learned_alike(stretch, shift, scale):
    stream, late = tastes(), slice(1_000, None)
    usual = trained().learn(stream).predicted
    other = trained(scale=scale).learn(stream._replace(ratings=stream.ratings * stretch + shift)).predicted
    unscaled = ((other - shift) / stretch).clip(1, 5)
    assert rmse(part(stream, late), unscaled[late]) == pytest.approx(rmse(part(stream, late), usual[late]), abs=0.005)


def test_a_new_rating_replaces_the_old_one():
    changed = trained(tastes(), events(500, 3, 1.0), events(500, 3, 5.0, times=START + 1))
    once = trained(tastes(), events(500, 3, 5.0))
    assert changed.user(500).history[["rating", "weight", "count"]].tolist() == [(5.0, 1.0, 2)]
    assert rating(changed, 500, 3) == pytest.approx(rating(once, 500, 3), abs=0.2)


def test_a_late_rating_does_not():
    model = trained(tastes(), events(500, 3, 5.0, times=START + 200), events(500, 3, times=START + 300))
    before = model.items["bias"][3], model.users["bias"][500]
    model.learn(events(500, 3, 1.0, times=START + 100))
    assert model.user(500).history[["rating", "count"]].tolist() == [(5.0, 3)]
    assert (model.items["bias"][3], model.users["bias"][500]) == before
    model.learn(events(500, 3, 2.0, times=START + 250))
    assert model.user(500).history["rating"] == 2


def test_repeats_add_less_and_less():
    model, weights = trained(), [0.0]
    for _ in range(6):
        model.learn(events(0, 0, weights=0.3))
        weights.append(model.user(0).history["weight"][0])
    assert (np.diff(weights) > 0).all()
    assert (np.diff(weights, 2) < 0).all()


def test_implicit_events_move_predicted_ratings_by_their_weights():
    model = trained(tastes(), events([500, 501, 502], 3, weights=[0.0, 0.3, 1.0]), corrector=False)
    none, light, heavy = (scoring.predict_all(model, model.user(user)) for user in (500, 501, 502))
    assert np.abs(heavy - none).max() > 1e-3
    np.testing.assert_allclose(light - none, 0.3 * (heavy - none), atol=1e-5)


def test_an_event_of_no_weight_counts_and_hides_but_trains_nothing():
    model = trained(tastes())
    before = model.items.copy()
    model.learn(events(500, 3, 5.0, weights=0.0))
    before["events"][3] += 1
    assert model.items.tobytes() == before.tobytes()
    assert scoring.hidden_items(model, model.user(500), START + DAY).tolist() == [3]


def test_groups_with_opposite_tastes_get_their_own_lists_and_ratings():
    random = np.random.default_rng(0)
    users, items = np.divmod(random.permutation(200 * 20)[:2_800], 20)
    model = trained(events(users, items, np.where(users % 2 == items // 10, 5, 1), times=START + np.arange(2_800)))
    for user, liked, disliked in ((200, [0, 1], [10, 11]), (201, [10, 11], [0, 1])):
        model.learn(events(user, [*liked, *disliked], [5, 5, 1, 1], times=START + 2_800))
        assert {item // 10 for item in best(model, user, 5)} == {user % 2}
        assert rating(model, user, liked[0] + 5) > rating(model, user, disliked[0] + 5) + 0.5


@pytest.mark.parametrize("consumers", [1, 4])
def test_a_flip_is_followed_after_a_million_events(consumers):
    random = np.random.default_rng(0)

    def stream(count, start, favourite):
        items = random.integers(50, size=count)
        ratings = np.where(items == 0, favourite, 2 + items % 3 + random.integers(-1, 2, count))
        return events(random.integers(20_000, size=count), items, ratings, times=start + np.arange(count))

    group = Group(consumers, 50)
    group.learn(stream(1_000_000, START, 5), commit_every=2_000)
    stranger = scoring.new_user(group.store).row
    assert scoring.predict(group.store, stranger, [0]) > 4.6
    group.learn(stream(5_000, START + 1e6, 1), commit_every=250)  # A hundred of these are on the item.
    assert scoring.predict(group.store, stranger, [0]) < 1.8


@pytest.mark.parametrize("ratings", [[1.0], [1.0, 5.0]])
def test_one_user_cannot_take_over_an_item(ratings):
    model = trained(tastes())
    item = int(model.items["bias"].argmax())
    before, factors = scoring.predict(model, model.users[:400], np.full(400, item)), model.items[item].copy()
    model.learn(events(500, item, np.resize(ratings, 100_000), 100.0, START + np.arange(100_000) / 100))
    assert np.abs(scoring.predict(model, model.users[:400], np.full(400, item)) - before).mean() < 0.15
    for field in ("factors", "target"):
        assert np.linalg.norm(model.items[item][field] - factors[field]) < 0.5 * np.linalg.norm(factors[field])


FAST = [
    {"bias_variance": 3.0, "factor_variance": 0.5, "ranking_rate": 5.5},
    {"step": "sgd", "bias_rate": 0.05, "factor_rate": 0.05},
    {"step": "sgd", "bias_rate": 1.0, "factor_rate": 1.0, "ranking_rate": 10.0},
    {"bias_variance": 10.0, "factor_variance": 10.0},
]


@pytest.mark.parametrize("fast", FAST)
def test_one_user_with_many_ratings_at_a_large_step(fast):
    ratings = np.random.default_rng(0).choice([1.0, 5.0], 2_000)
    assert is_finite(trained(tastes(), events(500, np.arange(2_000), ratings), **fast))


EVENT = st.tuples(
    st.integers(0, 3),
    st.integers(0, 6),
    st.just(np.nan) | st.floats(-1e6, 1e6, width=32),
    st.floats(-100, 100, width=32),
    st.sampled_from([0.0, START, START + 300]) | st.floats(0, START),
    st.sampled_from([0.0, 60.0, 1e10, np.inf]),
)


@settings(max_examples=150)
@given(st.lists(EVENT, min_size=1, max_size=40), st.sampled_from([{}, *FAST]), st.sampled_from([1, 50]))
def test_any_accepted_events_leave_everything_finite(rows, fast, repeats):
    batch, model = events(*zip(*rows * repeats, strict=True)), trained(scale=(-1e6, 1e6), **fast)
    outcome = model.learn(batch, np.ones(len(batch.users), bool))
    assert is_finite(model)
    assert (np.isfinite(outcome.predicted) == np.isfinite(batch.ratings)).all()
    assert np.isfinite(scores(model, 0)).all()
    assert np.isfinite(scoring.predict_all(model, model.user(0))).all()
    assert np.isfinite(model.user_table.item_histories()[0]["weight"]).all()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.folds import held_out_rmse, rated_precision, score_fold
from stream_rec.evaluation.protocol import rating_errors, select
from stream_rec.model import scoring
from stream_rec.model.model import Model
from stream_rec.model.offline.batch_fit import fit_model
from tests.evaluation.streams import SCALE, events_of, planted
from tests.model.making import scores

DEFAULTS = ModelSettings()
TRAIN, TEST = select(planted(), slice(6_000)), select(planted(), slice(6_000, None))


def online(events):
    model = Model(DEFAULTS, SCALE)
    model.learn(events)
    return model


def test_the_fit_beats_one_pass_and_its_own_form_without_the_implicit_term():
    figures, losses, baselines = score_fold(TRAIN, TEST, SCALE, DEFAULTS, 10, baselines=True)
    assert losses[-1] < 0.8 * losses[0]
    assert figures.rmse < 0.9 * held_out_rmse(online(TRAIN), TEST)
    assert figures.rmse < baselines["no_implicit_term"].rmse
    assert figures.precision_at_10 > baselines["most_popular"].precision_at_10


def test_precision_among_rated_worked_by_hand():
    users = np.repeat([2, 0, 1], [12, 11, 10])
    scores = np.concatenate([np.arange(12), np.zeros(11), np.arange(10)])
    liked = np.concatenate([np.arange(12) % 4 == 3, np.arange(11) < 5, np.ones(10, bool)])
    assert rated_precision(users, scores, liked) == pytest.approx((0.3 + 0.4) / 2)


def test_the_scorer_predicts_what_the_epochs_fitted():
    model, losses = fit_model(DEFAULTS, (-100, 100), TRAIN, 40)
    assert held_out_rmse(model, TRAIN) == pytest.approx(losses[-1], rel=0.005)


def test_the_learner_goes_on_from_the_fit_and_keeps_its_lead():
    fitted = fit_model(DEFAULTS, SCALE, TRAIN, 10).model
    held_still = held_out_rmse(fitted, TEST)
    went_on, unfitted = (
        rating_errors(model.learn(TEST).predicted, TEST.ratings)[0] for model in (fitted, online(TRAIN))
    )
    assert went_on < 1.05 * held_still
    assert went_on < 0.9 * unfitted


def test_histories_and_lists_are_those_of_the_online_pass():
    fitted, passed = fit_model(DEFAULTS, SCALE, TRAIN, 3).model, online(TRAIN)
    assert fitted.user_table.item_histories()[0].tobytes() == passed.user_table.item_histories()[0].tobytes()
    assert scores(fitted, 7).tolist() == scores(passed, 7).tolist()


@pytest.mark.parametrize(("times", "plus"), [(25, -25), (0.001, 0), (1, 10_000)])
def test_any_scale_gives_the_same_fit(times, plus):
    train, test = (events._replace(ratings=events.ratings * times + plus) for events in (TRAIN, TEST))
    scaled = fit_model(DEFAULTS, (1 * times + plus, 5 * times + plus), train, 10).model
    expected = held_out_rmse(fit_model(DEFAULTS, SCALE, TRAIN, 10).model, TEST)
    assert held_out_rmse(scaled, test) / times == pytest.approx(expected, rel=0.01)


def test_a_re_rating_replaces_the_old_rating():
    first_thoughts = TRAIN._replace(ratings=6 - TRAIN.ratings)
    both = events_of(*map(np.concatenate, zip(first_thoughts[:3], TRAIN[:3], strict=True)))
    assert held_out_rmse(fit_model(DEFAULTS, SCALE, both, 15).model, TEST) < 0.8 * TEST.ratings.std()


def test_clicks_tell_the_ratings_of_users_who_never_rated():
    silent = TRAIN._replace(ratings=np.where(TRAIN.users < 60, np.nan, TRAIN.ratings))
    theirs = select(TEST, TEST.users < 60)
    with_term, without = (
        held_out_rmse(fit_model(ModelSettings(implicit_term=term), SCALE, silent, 10).model, theirs)
        for term in (True, False)
    )
    assert with_term < 0.9 * without


@hypothesis_settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(0, 5),
            st.integers(0, 5),
            st.sampled_from([-1e6, 0, 1e-3, 1, 1e6, np.nan]),
            st.sampled_from([-100, 0, 1e-6, 1, 100]),
        ),
        min_size=1,
        max_size=40,
    ),
    factors=st.sampled_from([0, 1, 16, 40]),
    step=st.sampled_from(["kalman", "sgd"]),
    epochs=st.sampled_from([1, 10, 200]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_nothing_non_finite_is_stored(rows, factors, step, epochs):
    events = events_of(*zip(*rows, strict=True))
    model = fit_model(ModelSettings(factors=factors, step=step), (-1e6, 1e6), events, epochs).model
    model.learn(events)
    for table in (model.users, model.items):
        assert all(np.isfinite(table[name]).all() for name in table.dtype.names)
    assert np.isfinite(scoring.predict_all(model, model.user(0))).all()

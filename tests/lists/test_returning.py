"""Which of a user's items come back, and what a returning user gets."""

import numpy as np
import polars as pl
import pytest

from stream_rec import Recommender
from tests.lists.shops import DAY, START, ids, kind_of, shop, visits


def three_items(**settings):
    model = Recommender(**settings)
    for item in ("viewed", "rated", "disliked", "other"):
        model.learn("ben", item, timestamp=START)
    model.learn("ana", "viewed", type="view", timestamp=START)
    model.learn("ana", "rated", 5, timestamp=START)
    model.learn("ana", "disliked", type="dislike", timestamp=START)
    return model


def listed(model, after, **options):
    return set(ids(model.recommend("ana", now=START + after, **options)))


def test_a_rating_or_a_dislike_hides_for_good_and_a_view_for_the_visit():
    model = three_items()
    assert listed(model, 60) == {"other"}
    assert listed(model, 400 * DAY) == {"other", "viewed"}
    assert listed(model, 400 * DAY, include_seen=False) == {"other"}
    assert listed(model, 60, include_seen=True) == {"other", "viewed", "rated", "disliked"}


def test_a_long_visit_keeps_hiding_its_first_items():
    model = three_items()
    for minutes in (25, 50, 75):
        model.learn("ana", f"at-{minutes}", timestamp=START + 60 * minutes)
    assert listed(model, 60 * 100) == {"other"}
    assert "viewed" in listed(model, 60 * 106)


def test_hide_seconds_overrides_the_default_both_ways():
    model = three_items(hide_seconds={"view": 1e10, "rating": 60})
    assert listed(model, 30) == {"other"}
    assert listed(model, 90) == listed(model, 400 * DAY) == {"other", "rated"}


def test_milk_returns_and_a_sofa_that_was_bought_does_not():
    """Each shopper buys their own three foods most weeks, and one sofa once. Sofas outsell any one food."""
    random, rows = np.random.default_rng(0), []
    for user in range(300):
        foods, sofa_week = random.choice(200, 3, replace=False), random.integers(12)
        for week in range(12):
            bought = [f"food-{food}" for food in foods if random.random() < 0.7] + [f"food-{random.integers(200)}"]
            bought += [f"sofa-{user % 3}"] * int(week == sofa_week)
            rows += [(user, item, "purchase", START + (week - 12 + user / 300) * 7 * DAY) for item in bought]
    model = shop(pl.DataFrame(rows, ["user_id", "item_id", "type", "timestamp"], orient="row"))
    milk = f"food-{foods[0]}"
    for weeks in (3, 2, 1):
        model.learn("ana", milk, type="purchase", timestamp=START - weeks * 7 * DAY)
    model.learn("ana", "sofa-0", type="purchase", timestamp=START - 7 * DAY)
    top = ids(model.recommend("ana", now=START))
    assert (top[0], "sofa-0" in top) == (milk, False)
    own_sofas = [f"sofa-{user % 3}" in ids(model.recommend(user, now=START + 7 * DAY)) for user in range(300)]
    assert np.mean(own_sofas) < 0.05


@pytest.mark.parametrize("tastes_last", [True, False])
def test_the_stream_decides_whether_a_taste_outlasts_months_away(tastes_last):
    model = shop(visits(count=8_000, days=1_000, tastes_last=tastes_last))
    own = []
    for kind in range(8):
        for number in range(5, 9):
            model.learn(f"away-{kind}", f"{kind}-{number}", type="view", timestamp=START + number)
        during, after = (
            ids(model.recommend(f"away-{kind}", include_seen=False, now=START + pause)) for pause in (60, 120 * DAY)
        )
        assert sum(kind_of(item) == kind for item in during) >= 8
        own += [kind_of(item) == kind for item in after]
    assert np.mean(own) > 0.8 if tastes_last else np.mean(own) < 0.4


def test_an_item_that_is_passed_over_sinks_for_that_user_alone_until_they_choose_it():
    model = shop()
    before, others = ids(model.recommend(0, now=START)), model.recommend(8, now=START)
    model.learn(0, before[0], type="impression", timestamp=START)
    assert ids(model.recommend(0, now=START)) == before
    shown = [item for page in range(200) for item in (before[0], f"7-{page % 40}", f"6-{page % 40}")]
    model.learn(pl.DataFrame({"user_id": 0, "item_id": shown, "type": "impression", "timestamp": START}))
    assert before[0] not in ids(model.recommend(0, now=START))
    assert model.recommend(8, now=START) == others
    model.learn(0, before[0], type="view", timestamp=START)
    assert before[0] in ids(model.recommend(0, 40, now=START + DAY))

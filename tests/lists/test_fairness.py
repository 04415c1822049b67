"""What must never put an item into other users' lists."""

import polars as pl
import pytest

from stream_rec import Recommender
from tests.lists.shops import DAY, START, catalogue, ids, share_of_lists, shop, visits

GAPS = [1, 3_600, 30 * DAY, 5 * 365 * DAY]
STRANGERS = {
    "one view": lambda item: [item],
    "a flood": lambda item: [item] * 500,
    "beside bestsellers": lambda item: [each for kind in range(8) for each in (f"{kind}-0", item, f"{kind}-1", item)],
    "among many": lambda item: [*(f"junk-{number}" for number in range(300)), item],
}


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("stranger", STRANGERS)
@pytest.mark.parametrize("item", ["3-39", "unheard-of"])
def test_one_user_cannot_put_an_item_into_others_lists(gap, stranger, item):
    model, met, now = shop(items=catalogue()), STRANGERS[stranger](item), START + gap + 600
    before = share_of_lists(model, item, now)
    times = [START + gap + step for step in range(len(met))]
    model.learn(pl.DataFrame({"user_id": "stranger", "item_id": met, "type": "view", "timestamp": times}))
    assert share_of_lists(model, item, now) <= before + 0.02
    assert item not in ids(model.recommend("newcomer", now=now))


def test_nor_can_one_event_before_the_replay():
    model = Recommender()
    model.learn("stranger", "obscure", type="view")
    model.learn(visits())
    assert share_of_lists(model, "obscure", now=None) <= 0.02


def test_several_users_do_make_a_trend():
    model = shop()
    for user in range(60):
        model.learn(f"fan-{user}", "craze", type="view", timestamp=START + 60 * user)
    assert "craze" in ids(model.recommend("newcomer", now=START + 3_600))


def test_nor_do_the_first_few_users_after_a_quiet_spell():
    """Here what is popular changes every few days, so the model has learned to trust the short half-lives."""
    events = visits(count=10_000, days=60)
    model = shop(
        events.with_columns(item_id=pl.format("{}-{}", "item_id", (pl.col("timestamp") // (4 * DAY)).cast(int)))
    )
    for user in range(5):
        model.learn(f"tester-{user}", "tried-out", type="view", timestamp=START + 10 * 365 * DAY + user)
    assert share_of_lists(model, "tried-out", now=None) <= 0.02


def test_poor_ratings_make_no_trend():
    model = shop()
    for user in range(60):
        model.learn(f"critic-{user}", "flop", rating=1 if user else 1.5, timestamp=START + 60 * user)
        model.learn(f"critic-{user}", "0-0", rating=5, timestamp=START + 60 * user)
    assert "flop" not in ids(model.recommend("newcomer", 100, now=START + 3_600))


def test_a_new_catalogue_item_with_nothing_in_common_reaches_no_list():
    model = shop(items=catalogue())
    model.put_items([{"item_id": "new", "title": "Something else"}])
    assert share_of_lists(model, "new") == 0


@pytest.mark.parametrize(("settings", "listed"), [({}, {"tea", "stray"}), ({"catalogued_only": True}, {"tea"})])
def test_a_stray_id_needs_some_interest_to_be_listed_and_none_is_with_catalogued_only(settings, listed):
    model = Recommender(**settings)
    model.put_items([{"item_id": "tea"}])
    model.learn("ana", "undefined", type="dislike")
    model.learn("ana", "stray", type="view")
    assert set(ids(model.recommend("ben"))) == set(ids(model.similar_items("undefined"))) == listed

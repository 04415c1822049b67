"""Recently viewed, buy again, latest, bestsellers, several lists at once, and scenarios, in memory."""

import pytest

from stream_rec import Recommender
from stream_rec.errors import Rejected
from tests.controls.store import DAY, NOW, catalogue, ids, store


def test_recently_viewed_is_latest_first_without_what_was_only_bought_or_then_disliked():
    shop = Recommender()
    for second, (item, kind) in enumerate(
        zip("abcdaee", ["view", "click", "purchase", "view", "view", "view", "dislike"], strict=True)
    ):
        shop.learn("ana", item, type=kind, timestamp=NOW + second)
    assert ids(shop.recommend("ana", strategy="recently_viewed", now=NOW + 9)) == ["a", "d", "b"]
    assert shop.recommend("stranger", strategy="recently_viewed") == []
    history = [{"item_id": item, "type": "view"} for item in "bd"]
    assert ids(shop.recommend(strategy="recently_viewed", history=history)) == ["d", "b"]


def test_buy_again_puts_a_habit_before_a_single_purchase():
    shop = Recommender()
    for week in range(8):
        for user in range(30):
            for item in ["milk", "kettle", "lemon"][: 3 if week == 6 else 1]:
                shop.learn(user, item, type="purchase", timestamp=NOW + week * 7 * DAY + user)
    shop.learn(0, "lemon", rating=1, timestamp=NOW + 50 * DAY)
    shop.learn(0, "tea", type="view", timestamp=NOW + 50 * DAY)
    assert ids(shop.recommend(0, strategy="buy_again", now=NOW + 56 * DAY)) == ["milk", "kettle"]


def test_latest_goes_by_publication_then_by_arrival_and_waits_for_the_future():
    shop = Recommender()
    times = {"first": None, "old": "1950-05-01", "new": NOW - 1, "embargoed": NOW + 60, "newer": NOW, "last": None}
    shop.put_items([{"item_id": item, "published_at": time} for item, time in times.items()])
    assert ids(shop.recommend(strategy="latest", now=NOW)) == ["newer", "new", "old", "last", "first"]
    assert ids(shop.recommend(n=1, strategy="latest", now=NOW + 60)) == ["embargoed"]


def test_bestsellers_are_what_many_bought_lately():
    shop = Recommender()
    plan = [("classic", "purchase", 150, 90), ("looked-at", "view", 200, 1), ("hit", "purchase", 60, 1)]
    for item, kind, users, days_ago in [*plan, ("steady", "purchase", 20, 1)]:
        for user in range(users):
            shop.learn(user, item, type=kind, timestamp=NOW - days_ago * DAY + user)
    for second in range(100):
        shop.learn("hoarder", "hoarded", type="purchase", timestamp=NOW + second)
    assert ids(shop.trending(type="purchase")) == ["hit", "steady", "classic", "hoarded"]
    assert ids(shop.trending(type="view")) == ["looked-at"]


@pytest.fixture
def shop():
    return store([item | {"group_id": number // 2} for number, item in enumerate(catalogue(200))])


def test_a_page_holds_no_group_twice(shop):
    lists = [{"item_id": "item-0"}, {}, {"type": "purchase"}, {"strategy": "latest", "n": 4}]
    page = shop.page(7, lists, now=NOW)
    assert list(map(len, page)) == [10, 10, 10, 4]
    assert len({item.details["group_id"] for listed in page for item in listed}) == 34
    assert page[0] == shop.similar_items("item-0", user_id=7, now=NOW)
    with pytest.raises(Rejected, match=r"lists\.1\.filter: no item has the property `nope`"):
        shop.page(7, [{}, {"filter": "nope = 1"}])


def test_a_requests_parameters_go_on_top_of_its_scenarios_and_are_saved(shop, tmp_path):
    stored = {"filter": "price < :most OR sale", "params": {"most": 20}, "n": 4, "strategy": "trending"}
    shop.put_scenarios([{"name": "cheap", **stored}])
    shop.put_users([{"user_id": 7, "attributes": {"brand": "Acme"}}])
    shop.save(tmp_path / "shop")
    shop = Recommender.load(tmp_path / "shop")
    assert shop.recommend(7, scenario="cheap", now=NOW) == shop.recommend(7, **stored, now=NOW)
    own = shop.recommend(7, 6, scenario="cheap", filter="brand = user.brand", params={"most": 60}, now=NOW)
    assert own == shop.recommend(7, 6, strategy="trending", filter="(price < 60 OR sale) AND brand = 'Acme'", now=NOW)
    assert len(own) == 6
    shop.delete_scenario("cheap")
    with pytest.raises(Rejected, match="no scenario has this name"):
        shop.recommend(7, scenario="cheap")


def test_a_scenario_outlives_the_last_item_with_its_property(shop):
    shop.put_items([{"item_id": "item-150", "properties": {"promoted": True}}])
    boosts = [{"filter": "promoted", "factor": 1e6}]
    shop.put_scenarios([{"name": "home", "boosts": boosts, "fields": ["promoted"], "max_per": {"promoted": 1}}])
    assert shop.recommend("new", scenario="home")[0].id == "item-150"
    shop.put_items([{"item_id": "item-150", "properties": {"promoted": None}}])
    assert ids(shop.recommend("new", scenario="home", now=NOW)) == ids(shop.recommend("new", now=NOW))

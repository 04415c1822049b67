"""Faults and wishes that users have reported in similar systems."""

import random
import time
from collections import Counter

import pytest

from stream_rec.store.connection import Store
from tests.harness import consuming
from tests.service.serving import TEAS, TOOLS, fill_shop, ids, serving


@pytest.fixture
def api(servers):
    """One partition, so that every run learns the same."""
    settings = servers.new_model(partitions=1)
    with consuming(settings), serving(settings) as api:
        yield api


def test_user_196_is_known_as_text_and_0196_is_not(api):
    api.post("events", {"user_id": 196, "item_id": 242, "rating": 3})
    assert api.get("predict", user_id="196", item_id="242")["known_user"]
    assert api.post("recommendations", {"user_id": 196})["known_user"]
    assert not api.get("predict", user_id="0196", item_id="242")["known_user"]
    assert not api.get("recommendations", user_id="0196")["known_user"]


@pytest.mark.parametrize("strategy", ["ranking", "rating", "neighbours"])
def test_two_groups_with_opposite_tastes_get_their_own_top_fives(api, strategy):
    chance = random.Random(1)
    for user in range(0, 200, 50):
        events = [
            {"user_id": user, "item_id": item, "rating": 5 if item % 2 == user % 2 else 1}
            for user in range(user, user + 50)
            for item in chance.sample(range(20), 20)
        ]
        api.post("events", events)
    for user in (198, 199):
        top = api.ids(user_id=user, n=5, include_seen=True, strategy=strategy)
        assert [int(item) % 2 for item in top] == [user % 2] * 5


def test_clicks_only_in_two_clusters_beat_most_popular(api):
    chance = random.Random(2)
    baskets = {user: chance.sample(TEAS if user % 2 else TOOLS, 7) for user in range(400)}
    clicks = [{"user_id": user, "item_id": item, "type": "click"} for user in baskets for item in baskets[user][:-1]]
    api.post("events", clicks)
    popular = [item for item, _ in Counter(click["item_id"] for click in clicks).most_common()]
    ours = theirs = 0
    for user in range(200, 400):
        *met, held_out = baskets[user]
        ours += held_out in api.ids(user_id=user)
        theirs += held_out in [item for item in popular if item not in met][:10]
    assert ours > 1.5 * theirs


def test_a_new_users_first_click_changes_their_list_at_once(shop):
    shop.act("new-1", "click", TEAS[0])
    shop.act("new-2", "click", TOOLS[0])
    before = shop.ids(user_id="new-0")
    teas = [len(set(shop.ids(user_id=user)) & set(TEAS)) for user in ("new-1", "new-2")]
    assert teas[0] > len(set(before) & set(TEAS)) > teas[1]


def test_a_new_items_first_click_lets_it_be_recommended_at_once(shop):
    assert "novelty" not in shop.ids(user_id="tea-fan-1", n=100)
    shop.act("early-bird", "click", "novelty")
    assert "novelty" in shop.ids(user_id="tea-fan-1", n=100)


@pytest.mark.parametrize("strategy", ["ranking", "rating", "neighbours", "trending"])
def test_the_first_result_is_gone_once_clicked_from_fallback_lists_too(shop, strategy):
    user = f"clicker-{strategy}"
    first = shop.ids(user_id=user, strategy=strategy)[0]
    shop.act(user, "click", first)
    assert first not in shop.ids(user_id=user, strategy=strategy, n=100)


@pytest.mark.parametrize(
    "asked",
    [
        {"user_id": "pager"},
        {"user_id": "pager", "diversity": 0.5},
        {"user_id": "pager", "strategy": "neighbours"},
        {"route": "trending"},
        {"route": "similar-items", "item_id": TEAS[0]},
    ],
)
def test_three_pages_of_ten_with_events_in_between_give_thirty_items(shop, asked):
    asked, seen, cursor = {"route": "recommendations"} | asked, [], ""
    for _ in range(3):
        page = shop.get(**asked, cursor=cursor)
        seen, cursor = seen + ids(page), page["next_cursor"]
        shop.act("pager", "click", seen[-1])
        for crowd in range(5):
            shop.act(f"crowd-{crowd}", "purchase", *seen[-3:])
    assert len(set(seen)) == 30


@pytest.mark.parametrize("way", ["unavailable", "expired", "deleted"])
def test_a_withdrawn_top_item_is_in_no_list_of_any_route_after_a_late_click(shop, way):
    top = shop.ids("trending")[0]
    shop.act(f"owner-{way}", "purchase", top)
    if way == "deleted":
        shop.delete("items", item_id=top)
    else:
        shop.put("items", {"item_id": top} | ({"available": False} if way == "unavailable" else {"expires_at": 1}))
    shop.act("latecomer", "click", top)
    wide = {"user_id": f"owner-{way}", "n": 100, "include_seen": True}
    answers = [
        *(shop.get("recommendations", **wide, strategy=name) for name in ("rating", "neighbours", "trending")),
        shop.get("recommendations", **wide, explain=True),
        shop.get("recommendations", **wide, diversity=0.5, category=["tea", "tool"]),
        shop.post("recommendations", wide | {"candidates": [top, *TEAS, *TOOLS]}),
        shop.post("recommendations", wide | {"history": [{"item_id": top, "type": "click"}], "explain": True}),
        shop.get("trending", n=100),
        shop.get("similar-items", item_id=shop.ids("trending")[0], n=100),
        shop.get("similar-items", item_id="unheard", n=100),
    ]
    for answer in answers:
        assert len(answer["items"]) > 50
        assert repr(top) not in str(answer)


def test_an_item_leaves_the_lists_when_it_expires_and_can_come_back(api):
    api.put("items", [{"item_id": "sale", "title": "Sale", "categories": ["a"], "expires_at": time.time() + 3600}])
    assert api.ids("trending") == ["sale"]
    api.put("items", {"item_id": "sale", "expires_at": (expiry := time.time() + 0.3)})
    api.get("trending")
    time.sleep(max(expiry - time.time(), 0))
    assert api.ids("trending") == []
    api.put("items", {"item_id": "sale", "expires_at": None, "categories": ["b"]})
    assert api.get("trending", category="b")["items"][0]["title"] == "Sale"
    assert api.ids("trending", category="a") == []


def test_queries_for_unknown_users_add_no_key_and_change_nothing(shop, shop_settings):
    def dump():
        with Store(shop_settings).client() as client:
            return {key: client.dump(key) for key in client.keys(f"{shop_settings.key_prefix}:*")}

    before = dump()
    shop.post("predict", [{"user_id": f"ghost-{number}", "item_id": number} for number in range(10_000)])
    for route in ("recommendations", "similar-users", "users"):
        shop.get(route, user_id="ghost")
    shop.post("recommendations", {"user_id": "ghost", "history": [{"item_id": "x", "type": "click"}]})
    shop.get("similar-items", item_id="x")
    assert dump() == before


def test_of_twins_who_buy_view_and_dislike_related_items_move_most_less_and_down(servers):
    """In a shop of its own, since the crowds of the other tests teach that tastes do not matter."""

    def lean_to_tea(user):
        items = shop.get("recommendations", user_id=user, n=100, exclude=TEAS[9])["items"]
        scores = {item["item_id"]: item["score"] for item in items}
        teas, tools = ([scores[item] for item in shelf if item in scores] for shelf in (TEAS, TOOLS))
        return sum(teas) / len(teas) - sum(tools) / len(tools)

    with consuming(settings := servers.new_model(partitions=1)), serving(settings) as shop:
        fill_shop(shop)
        for kind in ("purchase", "view", "dislike"):
            shop.act(f"twin-{kind}", kind, TEAS[9])
        bought, viewed, untouched, disliked = (
            lean_to_tea(f"twin-{each}") for each in ("purchase", "view", "", "dislike")
        )
    assert bought > viewed > untouched > disliked


def test_a_late_rating_of_1_leaves_the_5_as_the_users_rating(api):
    api.post("events", {"user_id": "ana", "item_id": "x", "rating": 5, "timestamp": 200})
    api.post("events", {"user_id": "ana", "item_id": "x", "rating": 1, "timestamp": 100})
    assert [entry["rating"] for entry in api.get("users", user_id="ana")["history"]] == [5]


def test_ten_items_with_three_excluded_give_five_of_five_and_seven_of_twenty(api):
    api.act("someone", "click", *range(10))
    five, seven = (api.get("recommendations", user_id="ana", exclude=[0, 1, 2], n=n) for n in (5, 20))
    assert len(five["items"]) == 5
    assert sorted(ids(seven)) == list("3456789")
    assert seven["next_cursor"] is None

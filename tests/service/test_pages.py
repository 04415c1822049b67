"""What a shop's pages get through the real consumer and service: content, baskets, returns and reasons."""

import random
import time

import pytest

from tests.harness import changed, consuming, send
from tests.pipeline.messages import put_item
from tests.service.serving import TEAS, TOOLS, ids, serving


def test_an_item_keeps_its_content_and_each_property_changes_by_itself(api):
    content = {
        "description": "Light",
        "properties": {"price": 12.5, "regions": ["EU"], "new": True},
        "embedding": [0.5, -2],
    }
    api.put("items", {"item_id": "shoe", **content})
    assert content.items() <= api.get("items", item_id="shoe").items()
    api.put("items", {"item_id": "shoe", "properties": {"new": None, "brand": "Acme"}, "embedding": None})
    stored = api.get("items", item_id="shoe")
    assert (stored["properties"], "embedding" in stored) == ({"price": 12.5, "regions": ["EU"], "brand": "Acme"}, False)
    api.delete("items", item_id="shoe")
    api.put("items", {"item_id": "shoe"})
    assert not {"description", "properties"} & api.get("items", item_id="shoe").keys()


def test_an_item_keeps_its_last_64_properties(stack, api):
    send(stack, [put_item("shoe", properties={f"p{number:03}": number}) for number in range(200)])
    assert sorted(api.get("items", item_id="shoe")["properties"].values()) == list(range(136, 200))


@pytest.mark.parametrize(
    "fields",
    [{"properties": {"size": {"eu": 42}}}, {"embedding": []}, {"embedding": ["1"]}, {"description": "x" * 10_001}],
)
def test_bad_content_is_refused_by_its_field(api, fields):
    answer = api.http.put("/v1/items", json={"item_id": "shoe", **fields})
    assert (answer.status_code, *fields) == (
        422,
        *(name for name in fields if name in answer.json()["detail"][0]["loc"]),
    )


def test_a_new_item_with_only_a_title_has_its_kin_as_neighbours(shop):
    titles = {"red": "Red running shoe", "blue": "Blue running shoe"}
    shop.put("items", [{"item_id": item, "title": title} for item, title in titles.items()])
    assert shop.ids("similar-items", item_id="red")[0] == "blue"
    shop.put("items", {"item_id": "red", "title": "Red tea 7"})
    assert shop.ids("similar-items", item_id="red")[0] == "tea-7"
    for item in titles:
        shop.delete("items", item_id=item)


def test_bought_together_takes_an_item_or_a_cart(api):
    for user in range(20):
        api.act(user, "view", "poster")
        api.act(user, "purchase", *(("tent", "pegs") if user % 2 else ("tea", "teapot")))
    assert api.ids("bought-together", item_id="tent", n=1) == ["pegs"]
    assert set(api.ids("bought-together", item_id=["tent", "unknown", "tea"])) == {"pegs", "teapot"}
    assert api.ids("bought-together", item_id=["tent", "tea"], exclude="pegs") == ["teapot"]
    assert api.get("bought-together", item_id="unknown") == {"items": [], "next_cursor": None, "known_item": False}
    assert api.http.get("/v1/bought-together").status_code == 422


def test_a_history_names_its_types_even_after_more_are_added(settings):
    with consuming(changed(settings, weights={"Share": 0.6, "save": 0.4})), serving(settings) as api:
        api.post("events", [{"user_id": "ana", "item_id": "tent", "type": kind} for kind in ("buy", "share", "pv")])
    with consuming(changed(settings, weights={"gift": 1, "share": 0.9})), serving(settings) as api:
        api.act("ana", "gift", "stove")
        history = api.get("users", user_id="ana")["history"]
    assert [entry["types"] for entry in history] == [["gift"], ["purchase", "share", "view"]]


def test_only_the_ranking_lets_an_item_come_back_after_its_visit(shop):
    shop.post("events", {"user_id": "back", "item_id": TEAS[0], "type": "view", "timestamp": time.time() - 3_600})
    causes = {
        item["item_id"]: item["cause"]
        for item in shop.get("recommendations", user_id="back", n=100, explain=True)["items"]
    }
    assert causes[TEAS[0]] == "met_before"
    for options in ({"include_seen": False}, {"strategy": "trending"}, {"strategy": "rating"}):
        assert TEAS[0] not in shop.ids(user_id="back", n=100, **options)


def test_impressions_sink_an_item_and_are_no_events(shop):
    shop.act("bored", "click", TEAS[0])
    first = shop.ids(user_id="bored")[0]
    shop.act("bored", "impression", *[first] * 200)
    shop.act("only-shown", "impression", first)
    assert first not in shop.ids(user_id="bored")
    assert (shop.get("users", user_id="bored")["events"], shop.get("users", user_id="only-shown")["known_user"]) == (
        1,
        False,
    )


def test_a_rating_on_an_impression_stays_out_of_the_rolling_error(api):
    api.post("events", {"user_id": "ana", "item_id": "tent", "rating": 5})
    before = api.get("status")["rolling_rmse"]
    api.post("events", {"user_id": "ana", "item_id": "tent", "type": "impression", "rating": 1})
    assert api.get("status")["rolling_rmse"] == before > 0


def test_a_reason_names_only_what_made_a_difference(shop):
    shop.act("mixed", "click", TOOLS[0])
    shop.act("mixed", "purchase", *TEAS[:3])
    for item in shop.get("recommendations", user_id="mixed", n=5, explain=True)["items"]:
        assert (item["cause"], item["categories"]) == ("history", ["tea"])
        assert {reason["item_id"] for reason in item["because"]} <= set(TEAS[:3])


def test_an_item_with_no_events_is_not_called_popular(api):
    api.put("items", {"item_id": "unsold"})
    for user in range(3):
        api.act(user, "click", "liked")
    for strategy in ("ranking", "trending"):
        items = api.get("recommendations", user_id="new", strategy=strategy, explain=True)["items"]
        assert [(item["item_id"], item["cause"]) for item in items] == [("liked", "popular"), ("unsold", "filler")]


def test_one_top_rating_does_not_outrank_many_good_ones(api):
    chance = random.Random(0)
    ratings = [(user, "classic", chance.choice([4, 4, 5])) for user in range(60)]
    ratings += [(user, f"dud-{user % 3}", chance.choice([2, 4, 5])) for user in range(60)] + [("director", "unseen", 5)]
    api.post("events", [{"user_id": user, "item_id": item, "rating": rating} for user, item, rating in ratings])
    assert api.ids(user_id="new", strategy="rating")[::4] == ["classic", "unseen"]


def test_visitors_with_equally_many_events_explore_different_items(stack):
    with serving(changed(stack, exploration=0.1)) as api:
        api.put("items", [{"item_id": f"new-{number}"} for number in range(200)])
        lists = [api.post("recommendations", {"history": [{"item_id": "new-0", "type": "view"}]}) for _ in range(30)]
    assert len({ids(answer)[-1] for answer in lists if answer["items"][-1].get("exploring")}) > 5

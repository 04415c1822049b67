import time

import pytest

from tests.service.serving import TEAS, TOOLS, ids

STRATEGIES = ["ranking", "rating", "neighbours", "trending"]


def test_a_list_follows_the_users_taste_and_leaves_out_what_they_met(shop):
    answer = shop.get("recommendations", user_id="tea-fan-1")
    met = {entry["item_id"] for entry in shop.get("users", user_id="tea-fan-1")["history"]}
    scores = [item["score"] for item in answer["items"]]
    assert answer["known_user"]
    assert len(met) == 8
    assert len(scores) == 10
    assert scores == sorted(scores, reverse=True)
    assert set(ids(answer)) <= set(TEAS) - met
    assert answer["items"][0]["title"] == ids(answer)[0].title()
    assert met <= set(shop.ids(user_id="tea-fan-1", include_seen=True, n=60))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_unknown_user_gets_a_full_list_marked_unknown(shop, strategy):
    answer = shop.get("recommendations", user_id="stranger", strategy=strategy)
    assert (len(answer["items"]), answer["known_user"], answer["strategy"]) == (10, False, strategy)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_filters_apply_before_the_cut(shop, strategy):
    listed = shop.ids(user_id="tea-fan-2", category="tool", exclude=TOOLS[:20], strategy=strategy)
    assert sorted(listed) == sorted(TOOLS[20:])


def test_several_categories_mean_any_of_them(shop):
    assert set(shop.ids("trending", category=["tea", "tool"], n=100)) == {*TEAS, *TOOLS}
    assert shop.ids("trending", category="no such") == []


def test_exclude_takes_commas_unless_they_are_in_an_id(api):
    api.act("ana", "click", "a", "b", "c", "a,b")
    assert set(api.ids("trending", exclude="a,b")) == {"a", "b", "c"}
    assert set(api.ids("trending", exclude="a,c")) == {"b", "a,b"}


def test_the_shortcut_the_route_and_the_post_agree(shop):
    asked = {"user_id": "tool-fan-3", "n": 7, "exclude": TOOLS[:2]}
    by_shortcut = shop.get("recommendations", **asked)
    for other in (shop.get("recommendations", **asked, explain=False), shop.post("recommendations", asked)):
        assert other | {"list_id": None} == by_shortcut | {"list_id": None}


def test_the_rating_strategy_orders_by_predicted_rating_less_its_doubt(shop):
    items = shop.get("recommendations", user_id="tea-fan-4", strategy="rating", include_seen=True, n=5)["items"]
    pairs = [{"user_id": "tea-fan-4", "item_id": item} for item in TEAS + TOOLS]
    ratings = dict(
        zip(TEAS + TOOLS, (each["rating"] for each in shop.post("predict", pairs)["predictions"]), strict=True)
    )
    # Each item has about 50 ratings, with a spread of 0.5, so two standard errors are about 0.14.
    assert [ratings[item["item_id"]] - item["score"] for item in items] == pytest.approx([0.14] * 5, abs=0.03)
    assert items[0]["score"] > max(ratings.values()) - 0.17


def test_the_neighbours_strategy_lists_what_like_users_liked(shop):
    items = shop.get("recommendations", user_id="tool-fan-390", strategy="neighbours")["items"]
    assert all(item["item_id"] in TOOLS and item["score"] > 0 for item in items)


@pytest.mark.parametrize("strategy", ["ranking", "neighbours"])
def test_a_visitors_history_shapes_the_list_and_is_not_stored(shop, strategy):
    before = shop.get("status")
    for shelf in (TEAS, TOOLS):
        history = [{"item_id": item, "type": "purchase"} for item in [*shelf[:4], "never heard of"]]
        answer = shop.post("recommendations", {"history": history, "strategy": strategy})
        assert set(ids(answer)) <= set(shelf[4:])
        assert not answer["known_user"]
    assert shop.get("status") == before


def test_a_bad_history_is_refused_with_its_place(shop):
    history = [{"item_id": "tea-1", "rating": 4}, {"item_id": "tea-2", "rating": 40}]
    response = shop.http.post("/v1/recommendations", json={"history": history})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", "history", 1]


def test_sign_in_merges_the_visitors_history(shop):
    shop.act("cookie-1", "purchase", *TOOLS[:4])
    shop.post("events", {"user_id": "bo", "anonymous_id": "cookie-1", "item_id": TOOLS[4], "type": "click"})
    assert set(shop.ids(user_id="bo")) <= set(TOOLS[5:])
    assert shop.get("users", user_id="bo")["events"] == 5


def test_candidates_are_reranked_and_none_is_lost(shop):
    shop.act("cy", "purchase", *TEAS[:4])
    candidates = ["unheard", *TOOLS[:8], *TEAS[4:12], TEAS[4]]
    answer = shop.post("recommendations", {"user_id": "cy", "candidates": candidates})
    assert set(ids(answer)[:8]) == set(TEAS[4:12])
    assert set(ids(answer)[8:16]) == set(TOOLS[:8])
    assert answer["items"][16:] == [{"item_id": "unheard", "score": answer["items"][15]["score"], "known_item": False}]
    assert shop.post("recommendations", {"user_id": "cy", "candidates": []})["items"] == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_candidates_page_to_their_end(shop, strategy):
    asked = {"user_id": "stranger", "candidates": ["x", "y", "z", *TEAS[:4]], "n": 3, "strategy": strategy}
    seen, cursor = [], None
    for _ in range(3):
        page = shop.post("recommendations", asked | {"cursor": cursor})
        seen, cursor = seen + ids(page), page["next_cursor"]
    assert sorted(seen) == sorted(asked["candidates"])
    assert cursor is None


def test_explanations_name_items_of_the_history(shop):
    shop.act("di", "purchase", TEAS[0], TEAS[1])
    for item in shop.get("recommendations", user_id="di", explain=True, n=5)["items"]:
        amounts = [reason["contribution"] for reason in item["because"]]
        assert amounts == sorted(amounts, reverse=True)
        assert min(amounts) > 0
        assert {reason["item_id"] for reason in item["because"]} <= set(TEAS[:2])


def test_diversity_brings_in_the_other_kind(shop):
    plain, varied = shop.ids(user_id="tea-fan-5"), shop.ids(user_id="tea-fan-5", diversity=0.9)
    assert varied[0] == plain[0]
    assert not set(plain) & set(TOOLS)
    assert set(varied) & set(TOOLS)


def test_novelty_lists_less_popular_items(shop):
    shares = {item["item_id"]: item["score"] for item in shop.get("trending", n=100)["items"]}
    plain, novel = (sum(map(shares.get, shop.ids(user_id="tea-fan-6", novelty=novelty))) for novelty in (0, 0.7))
    assert novel < plain


def test_similar_items_are_of_the_same_kind(shop):
    answer = shop.get("similar-items", item_id=TEAS[0])
    assert answer["known_item"]
    assert set(ids(answer)) <= set(TEAS[1:])
    assert all(0 < item["score"] <= 1 for item in answer["items"])
    assert shop.ids("similar-items", item_id=TEAS[0], category="tea") == ids(answer)


def test_an_unknown_item_is_similar_to_what_is_trending(shop):
    answer = shop.get("similar-items", item_id="unheard")
    assert not answer["known_item"]
    assert ids(answer) == shop.ids("trending")


def test_similar_users_share_a_taste_and_keep_to_the_threshold(shop):
    users = shop.get("similar-users", user_id="tea-fan-399")["users"]
    assert len(users) == 10
    assert all("tool" not in user["user_id"] and user["user_id"] != "tea-fan-399" for user in users)
    assert shop.get("similar-users", user_id="tea-fan-399", threshold=users[3]["score"])["users"] == users[:4]
    assert shop.get("similar-users", user_id="stranger") == {"users": [], "known_user": False}


def test_even_the_first_user_has_similar_users(shop):
    assert len(shop.get("similar-users", user_id="tea-fan-0")["users"]) == 10


def test_similar_users_follow_arrivals_and_erasures(shop):
    def near_ed():
        return [user["user_id"] for user in shop.get("similar-users", user_id="ed", n=1000, threshold=-1)["users"]]

    shop.act("ed", "purchase", *TOOLS[:6])
    assert "flo" not in near_ed()
    shop.act("flo", "purchase", *TOOLS[:6])
    assert "flo" in near_ed()
    shop.delete("users", user_id="flo")
    assert "flo" not in near_ed()


def test_trending_follows_recent_events(api):
    last_month = time.time() - 30 * 86400
    for item, count, start in (("old hit", 60, last_month), ("new hit", 40, time.time() - 60)):
        api.post(
            "events", [{"user_id": u, "item_id": item, "type": "click", "timestamp": start + u} for u in range(count)]
        )
    assert api.ids("trending") == ["new hit", "old hit"]


def test_predictions_mark_what_is_unknown(shop):
    pairs = [{"user_id": user, "item_id": item} for user in ("tea-fan-7", "stranger") for item in (TEAS[0], "unheard")]
    predictions = shop.post("predict", pairs)["predictions"]
    assert [(each["known_user"], each["known_item"]) for each in predictions] == [
        (True, True),
        (True, False),
        (False, True),
        (False, False),
    ]
    assert all(4 <= each["rating"] <= 5 for each in predictions)
    assert predictions == [shop.get("predict", **pair) for pair in pairs]
    assert shop.post("predict", []) == {"predictions": []}

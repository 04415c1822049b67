"""Boosts, pins, caps and groups."""

from collections import Counter

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.errors import Rejected
from tests.controls.store import NOW, catalogue, ids, store

ITEMS = catalogue(3_000)
PROPERTIES = {item["item_id"]: item["properties"] for item in ITEMS}
STRATEGIES = ["ranking", "trending", "rating", "neighbours", "latest"]


@pytest.fixture(scope="module")
def shop():
    return store(ITEMS, 20_000)


def test_a_boost_multiplies_the_odds(shop):
    asked = {"candidates": list(PROPERTIES)[:40], "include_seen": True, "now": NOW}
    boosts = [{"filter": "brand = 'Acme'", "factor": 4}, {"filter": "sale", "factor": 0.5}]
    plain = dict(shop.recommend(7, **asked))
    for item in shop.recommend(7, boosts=boosts, **asked):
        factor = (4 if PROPERTIES[item.id].get("brand") == "Acme" else 1) / (1 + PROPERTIES[item.id].get("sale", 0))
        assert (item.score, item.details.get("boost", 1)) == pytest.approx((plain[item.id] + np.log2(factor), factor))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strong_boost_reaches_beyond_the_usual_candidates_and_a_weak_factor_buries(shop, strategy):
    def brands(*boosts):
        boosts = [{"filter": condition, "factor": factor} for condition, factor in boosts]
        return [PROPERTIES[item.id] for item in shop.recommend(7, 5, strategy=strategy, boosts=boosts, now=NOW)]

    both = brands(("brand = 'Dune'", 1e6), ("price = 250", 1e6))
    assert {(each["brand"], each["price"]) for each in both} == {("Dune", 250)}
    assert {each.get("price") for each in brands(("price > 0", 1e-6))} <= {0, None}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_caps_give_what_a_walk_down_the_full_ranking_gives(strategy):
    shop, counts, expected = store(ITEMS[:150]), Counter(), []
    for item in ids(shop.recommend(7, 150, strategy=strategy, now=NOW)):
        values = [*PROPERTIES[item].get("regions", ()), *filter(None, [PROPERTIES[item].get("brand")])]
        if all(counts[value] < 2 for value in values):
            counts.update(values)
            expected.append(item)
    capped = shop.recommend(7, 12, strategy=strategy, max_per={"brand": 2, "regions": 2}, now=NOW)
    assert ids(capped) == expected[:12]


def test_a_capped_list_is_full_though_one_brand_holds_the_best_thousands():
    items = [{"item_id": n, "properties": {"brand": "big" if n < 2_990 else f"small-{n}"}} for n in range(3_000)]
    capped = store(items).recommend(7, max_per={"brand": 1}, fields="brand", now=NOW)
    assert len({item.properties["brand"] for item in capped}) == 10


def test_pins_take_their_places_if_they_may_be_listed(shop):
    cheap, other, dear = (
        [item for item in PROPERTIES if PROPERTIES[item].get("price") == price][-1] for price in (5, 0, 250)
    )
    plain = ids(shop.recommend(7, 5, filter="price < 50", now=NOW))
    pins = {cheap: 1, dear: 2, "unknown": 3, plain[0]: 4, other: 9}
    pins = [{"item_id": item, "position": position} for item, position in pins.items()]
    pinned = shop.recommend(7, 5, filter="price < 50", pins=pins, explain=True, now=NOW)
    assert ids(pinned) == [cheap, plain[1], plain[2], plain[0], plain[3]]
    assert (pinned[0].details["pinned"], pinned[0].details["cause"]) == (True, "pinned")
    with pytest.raises(Rejected, match="pins: names an item or a position twice"):
        shop.recommend(7, pins=pins + pins)


def test_a_pin_counts_towards_a_cap(shop):
    acme = [item for item in PROPERTIES if PROPERTIES[item].get("brand") == "Acme"][-1]
    listed = ids(shop.recommend(7, pins=[{"item_id": acme, "position": 3}], max_per={"brand": 1}, now=NOW))
    assert [item for item in listed if PROPERTIES[item].get("brand") == "Acme"] == [acme] == listed[2:3]


def test_a_list_holds_one_item_of_a_group_and_is_full_though_a_few_groups_hold_the_best():
    items = [item | {"group_id": min(number // 400, 3) or number % 2} for number, item in enumerate(ITEMS[:1_600])]
    shop = store(items + ITEMS[1_600:1_620])
    for strategy in STRATEGIES:
        listed = shop.recommend("new", 20, strategy=strategy, now=NOW)
        assert len({item.details.get("group_id", item.id) for item in listed}) == 20, strategy


@pytest.fixture
def clothes():
    """A cap is bought with the small shirt. Nobody has met the large one."""
    shop = Recommender()
    shop.put_items([{"item_id": f"shirt-{size}", "group_id": "shirt", "properties": {"size": size}} for size in "SL"])
    shop.put_items([{"item_id": f"other-{number}", "properties": {"size": "L"}} for number in range(40)])
    for user in range(300):
        basket = (
            ["cap", "shirt-S"][:: user % 2 * 2 - 1] if user % 5 == 0 else [f"other-{(user + n) % 40}" for n in (0, 7)]
        )
        for second, item in enumerate(basket):
            shop.learn(user, item, type="purchase", timestamp=NOW - 3_000 + 10 * user + second)
    return shop


def test_what_is_learned_of_one_variant_helps_the_others(clothes):
    clothes.learn("ana", "cap", type="view", timestamp=NOW)
    clothes.learn("ben", "shirt-L", type="view", timestamp=NOW)
    assert ids(clothes.recommend("ana", 1, now=NOW)) == ["shirt-S"]
    assert ids(clothes.recommend("ana", 1, filter="size = 'L'", now=NOW)) == ["shirt-L"]
    (cap,) = clothes.recommend("ben", 1, explain=True, now=NOW)
    assert (cap.id, cap.details["because"][0]["item_id"]) == ("cap", "shirt-L")
    assert ids(clothes.similar_items("shirt-L", 1)) == ids(clothes.bought_together("shirt-L")) == ["cap"]
    clothes.put_items([{"item_id": "shirt-S", "available": False}])
    assert ids(clothes.recommend("ana", 1, now=NOW)) == ids(clothes.bought_together("cap")) == ["shirt-L"]
    assert "shirt-L" in ids(clothes.trending(2, type="purchase"))


def test_a_variant_is_not_shown_beside_or_after_its_sibling_until_it_leaves_the_group(clothes):
    def shirts():
        lists = clothes.similar_items("shirt-L", 50), clothes.recommend("ana", 50, now=NOW)
        return ["shirt-S" in ids(listed) for listed in lists]

    clothes.learn("ana", "shirt-L", type="dislike", timestamp=NOW)
    assert shirts() == [False, False]
    clothes.put_items([{"item_id": "shirt-L", "group_id": None}])
    assert shirts() == [True, True]


def test_a_groups_sales_add_up():
    shop = Recommender()
    shop.put_items([{"item_id": f"sock-{size}", "group_id": "sock"} for size in range(4)])
    for user, item in enumerate([f"sock-{number % 4}" for number in range(40)] + ["hat"] * 20):
        shop.learn(user, item, type="purchase", timestamp=NOW)
    assert [item.details.get("group_id") for item in shop.trending(type="purchase")] == ["sock", None]

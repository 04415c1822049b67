"""What the catalogue adds to lists."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_rec import Recommender
from stream_rec.errors import Rejected
from tests.lists.shops import KINDS, START, catalogue, ids, kind_of, share_of_lists, shop

DIRECTIONS = np.random.default_rng(0).normal(size=(len(KINDS), 24))
DESCRIBERS = {
    "title": lambda kind, number: {"title": f"{'Red' if number < 0 else 'Blue'} {KINDS[kind]}"},
    "description": lambda kind, _: {"description": f"<p>A good {KINDS[kind]} for all.</p>"},
    "categories": lambda kind, _: {"categories": ["All", KINDS[kind]]},
    "properties": lambda kind, number: {"properties": {"brand": KINDS[kind], "in_stock": True}},
    "embedding": lambda kind, number: {
        "embedding": DIRECTIONS[kind] + np.random.default_rng(number + 1).normal(0, 0.3, 24)
    },
}


@pytest.mark.parametrize("field", DESCRIBERS)
def test_a_new_item_is_placed_by_its_content_alone(field):
    describe = DESCRIBERS[field]
    items = [
        {"item_id": item["item_id"], **describe(kind_of(item["item_id"]), at)} for at, item in enumerate(catalogue())
    ]
    model = shop(items=items)
    model.put_items([{"item_id": "new", **describe(0, -1)}])
    assert {kind_of(item) for item in ids(model.similar_items("new"))} == {0}
    fans, others = (
        np.median(
            [[*ids(model.recommend(user, 400, include_seen=False, now=START)), "new"].index("new") for user in users]
        )
        for users in (range(0, 400, 8), range(1, 400, 8))
    )
    assert fans < 40 < others


def test_a_red_running_shoe_reaches_those_who_like_the_few_others():
    model = shop()
    model.put_items([{"item_id": colour, "title": f"{colour} running shoe"} for colour in ("Blue", "Green", "Red")])
    model.put_items([item for item in catalogue() if kind_of(item["item_id"])])
    model.learn("runner", "Blue", type="purchase", timestamp=START)
    assert set(ids(model.similar_items("Red", 2))) == {"Blue", "Green"}
    assert "Red" in ids(model.recommend("runner", now=START))
    assert share_of_lists(model, "Red") == 0


def test_a_frame_describes_items_as_a_list_does_and_a_bad_item_changes_nothing():
    listed = [
        {"item_id": 1, "title": "Tea pot", "categories": ["Kitchen"], "properties": {"price": 12.5}},
        {"item_id": 2, "title": "Tea cup", "categories": ["Kitchen"]},
        {"item_id": 3, "title": "Tent", "categories": ["Camping"], "properties": {"price": 12.0}},
    ]
    columns = {name: [item[name] for item in listed] for name in ("item_id", "title", "categories")} | {
        "price": [12.5, None, 12.0]
    }
    answers = []
    for items in (listed, pl.DataFrame(columns).rename({"item_id": "SKU", "title": "name"}), pd.DataFrame(columns)):
        model = Recommender()
        model.put_items(items)
        with pytest.raises(Rejected, match=r"1\.embedding"):
            model.put_items([{"item_id": 4}, {"item_id": 5, "embedding": [float("nan")]}])
        answers.append(model.similar_items(1))
    assert answers[0] == answers[1] == answers[2]
    assert ids(answers[0]) == ["2", "3"]


def test_an_item_that_is_put_again_follows_at_once_and_a_saved_model_keeps_it(tmp_path):
    model = shop(items=catalogue())
    first, second = ids(model.recommend(0, 2, now=START))
    model.put_items(
        [{"item_id": first, "available": False}, {"item_id": "new", "title": "Red tea pot", "embedding": [1, 2]}]
    )
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    assert ids(loaded.recommend(0, 1, now=START)) == [second]
    for each in (model, loaded):
        each.learn(0, "new", timestamp=START)
    assert loaded.recommend(0, now=START) == model.recommend(0, now=START)
    assert loaded.similar_items("new") == model.similar_items("new")


@pytest.mark.parametrize(("others", "first"), [("tins", "wipes"), ("baby", "milk")])
def test_a_product_page_leans_to_its_category_if_that_is_narrow(others, first):
    shop = Recommender(train_reranker=False)
    shelves = {"nappies": "baby", "wipes": "baby", "milk": "dairy"} | dict.fromkeys(range(200), others)
    shop.put_items([{"item_id": item, "categories": [shelf]} for item, shelf in shelves.items()])
    for user in range(100):
        for step, item in enumerate(("nappies", "wipes" if user % 10 < 2 else "milk")):
            shop.learn(user, item, type="purchase", timestamp=10**9 + 10 * user + step)
    assert shop.similar_items("nappies", 1)[0].id == first

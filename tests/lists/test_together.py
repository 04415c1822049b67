"""The product page and the cart."""

import numpy as np
import polars as pl

from stream_rec import Recommender
from tests.lists.shops import DAY, START, ids, kind_of, shop, visits


def test_similar_items_rest_on_evidence_and_not_on_one_chance_meeting():
    model = shop()
    model.learn("stranger", "0-0", type="view", timestamp=START)
    model.learn("stranger", "obscure", type="view", timestamp=START + 1)
    similar = model.similar_items("0-0")
    assert "obscure" not in ids(similar)
    assert {kind_of(item) for item in ids(similar)} == {0}
    assert 1 > similar[0].score > similar[-1].score > 0.5


def test_what_is_bought_with_an_item_is_not_what_is_viewed_with_it():
    """Shoppers compare cameras and buy one with its lens. A week later they buy a book."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        time, (viewed, bought) = START - (600 - user) * 3_600 - 7 * DAY, random.choice(12, 2, replace=False)
        rows += [(user, f"camera-{viewed}", "view", time), (user, f"camera-{bought}", "view", time + 9)]
        rows += [(user, f"{kind}-{bought}", "purchase", time + 60) for kind in ("camera", "lens")]
        rows += [(user, "book", "purchase", time + 7 * DAY), (user, "manual", "view", time + 30)]
    model = shop(pl.DataFrame(rows, ["user_id", "item_id", "type", "timestamp"], orient="row"))
    assert ids(model.bought_together("camera-3", 1)) == ["lens-3"]
    assert ids(model.bought_together("lens-3", 1)) == ["camera-3"]
    assert model.bought_together("camera-3", 100) == [("lens-3", 1)]
    assert set(ids(model.bought_together(["camera-3", "unknown", "camera-5"], 2))) == {"lens-3", "lens-5"}
    assert model.bought_together("unknown") == model.bought_together("book") == []


def test_the_teapot_comes_first_for_one_who_buys_tea():
    model = Recommender()
    model.learn("me", "tea", type="purchase")
    for user in range(8):
        for item in ("tea", "teapot") if user < 3 else ("tent", "stove"):
            model.learn(user, item, type="purchase")
    assert ids(model.recommend("me", 1)) == ["teapot"]


def test_the_order_of_lines_in_a_basket_is_not_learned_as_a_sequence():
    events = visits().with_columns(
        type=pl.lit("purchase"), timestamp=pl.col("timestamp").gather_every(3).repeat_by(3).explode()
    )
    sorted_lines = events.sort("timestamp", "item_id")
    successors = shop(sorted_lines)._model.items[["successors", "successor_counts"]]
    names = np.array(shop(sorted_lines)._items.names.names)
    rises = names[successors["successors"]] > names[:, None]
    assert abs(successors["successor_counts"][rises].sum() / successors["successor_counts"].sum() - 0.5) < 0.05

import random

import polars as pl
import pytest

from stream_rec import Recommender

SHELVES = {kind: [f"{kind}-{number}" for number in range(30)] for kind in ("tea", "tool")}


@pytest.mark.parametrize("seed", range(8))
def test_a_dislike_lowers_what_is_like_the_item_though_no_dislike_was_ever_learned_from(seed):
    shop, chance = Recommender(), random.Random(seed)
    shop.put_items([{"item_id": item, "categories": [kind]} for kind, items in SHELVES.items() for item in items])
    rows = [
        (f"{kind}-fan-{n}", item) for n in range(400) for kind in SHELVES for item in chance.sample(SHELVES[kind], 8)
    ]
    shop.learn(pl.DataFrame(rows, schema=["user", "item"], orient="row").with_row_index("timestamp", 10**9))
    shop.learn("critic", "tea-9", type="dislike", timestamp=10**9 + len(rows))

    def lean_to_tea(user):
        scores = dict(shop.recommend(user, 60, exclude=["tea-9", "tool-9"], now=10**9 + len(rows)))
        return sum(score if item in SHELVES["tea"] else -score for item, score in scores.items()) / 29

    assert lean_to_tea("critic") < lean_to_tea("stranger") - 0.5

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_rec import Recommender, recommender
from stream_rec.errors import Rejected, StreamRecError
from tests.evaluation.streams import planted

EVENTS = planted(1_000, users=60, items=50)
COLUMNS = {"userId": EVENTS.users, "movieId": EVENTS.items, "rating": EVENTS.ratings, "timestamp": EVENTS.times}
FRAMES = pytest.mark.parametrize("frame_of", [pl.DataFrame, pd.DataFrame], ids=["polars", "pandas"])


def ids(scored):
    return [each.id for each in scored]


def answers(model):
    return model.predict(3, 4), model.recommend(3), model.similar_items(4), model.similar_users(3)


@pytest.fixture(scope="module")
def two_groups():
    """Even users like even items, and odd users odd ones."""
    model, random = Recommender(), np.random.default_rng(0)
    for user in random.integers(0, 400, 3_000):
        model.learn(user, 2 * random.integers(0, 20) + user % 2, 5)
    return model


def test_lists_and_neighbours_keep_to_the_group(two_groups):
    for own in (0, 1):
        for found in (two_groups.recommend(own, 5), two_groups.similar_items(own, 5), two_groups.similar_users(own, 5)):
            assert [int(each) % 2 for each in ids(found)] == [own] * 5
            assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
        assert str(own) not in ids(two_groups.similar_items(own, 99) + two_groups.similar_users(own, 999))
    everyone = two_groups.similar_users(0, 999)
    assert two_groups.similar_users(0, 999, threshold=everyone[6].score) == everyone[:7]


def test_met_and_excluded_items_are_left_out_before_the_cut():
    model = Recommender()
    for item in range(10):
        model.learn("ben", item)
    model.learn("ana", 0, type="buy")
    model.learn("ana", 1, type="impression")
    assert len(model.recommend("ana", 5, exclude=[2, "3", "nothing"])) == 5
    assert set(ids(model.recommend("ana", 20, exclude=[2, "3"]))) == set("1456789")
    assert len(model.recommend("ana", 20, include_seen=True)) == 10


def test_ids_are_text_and_unknown_ones_change_nothing():
    model = Recommender()
    assert (model.recommend("ana"), model.similar_items("x"), round(model.predict("ana", "x"))) == ([], [], 3)
    model.learn("ben", "y", 1)
    model.learn(196, "x", 5)
    assert model.predict("196", "y") == model.predict(np.int64(196), "y") != model.predict("0196", "y")
    assert model.similar_users("0196") == []
    assert set(ids(model.recommend("0196"))) == {"x", "y"}


@FRAMES
def test_frames_in_any_order_and_in_parts_train_as_single_events_do(frame_of):
    single, framed = Recommender(), Recommender()
    for user, item, rating, time in zip(*COLUMNS.values(), strict=True):
        single.learn(user, item, rating, timestamp=time)
    for part in (slice(399, None, -1), slice(0), slice(400, None)):
        framed.learn(frame_of({name: column[part] for name, column in COLUMNS.items()}))
    assert answers(framed) == answers(single)
    pairs = {"who": ["3", "nobody", "5", None], "item": [4, 4, 999, 4]}
    expected = [single.predict(user or "nobody", item) for user, item in zip(*pairs.values(), strict=True)]
    assert framed.predict(frame_of(pairs), columns={"user": "who"}).tolist() == expected


def test_pandas_types():
    times = pd.to_datetime(["2024-01-01 09:00", "2024-01-01 09:01", "2024-01-01 09:02"]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame(
        {
            "user": pd.array([2**62 + 1, 2**62 + 2, 2**62 + 1], "Int64"),
            "item": pd.Categorical(["007", "NA", "NA"]),
            "rating": pd.array([4.5, None, 1], "Float64"),
            "event": [None, "Add to cart", np.nan],
            "time": times,
            "extra": [object()] * 3,
        },
        index=[7, 7, 3],
    )
    framed, single = Recommender(), Recommender()
    framed.learn(frame)
    single.learn(2**62 + 1, "007", 4.5, timestamp=times[0])
    single.learn(2**62 + 2, "NA", type="cart", timestamp=np.datetime64("2024-01-01T00:01"))
    single.learn(2**62 + 1, "NA", 1, timestamp="2024-01-01T00:02:00Z")
    assert ids(framed.recommend(2**62 + 2, now=times[2])) == ["007"]
    assert framed.recommend(2**62 + 2) == single.recommend(2**62 + 2)
    assert framed.predict(2**62 + 1, "007") == single.predict(2**62 + 1, "007")


@FRAMES
def test_a_bad_row_is_named_and_nothing_is_learned(frame_of):
    model = Recommender()
    with pytest.raises(Rejected, match=r"position 1: .*outside the scale 0.5:5"):
        model.learn(frame_of({"user": ["a", "b"], "item": ["x", "y"], "rating": [3, 214]}))
    model.learn(frame_of({"user": ["a"], "item": ["x"], "type": ["impression"]}))
    assert model.recommend("c") == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"rating": 660}, "outside the scale"), ({"rating": np.nan}, "rating: must"), ({"type": "warp"}, "unknown")],
)
def test_a_bad_event_is_refused(fields, cause):
    model = Recommender()
    with pytest.raises(Rejected, match=cause):
        model.learn("a", "x", **fields)
    assert model.recommend("c") == []


def test_settings():
    model = Recommender(rating_scale=(0, 100), weights={"share": 0.6}, hide_seconds={"share": 0}, factors=4)
    model.learn("a", "x", 80)
    model.learn("a", "y", type="share")
    assert (round(model.predict("b", "z")), ids(model.recommend("a"))) == (80, ["y"])
    with pytest.raises(StreamRecError, match="factor_count"):
        Recommender(factor_count=4)


def test_the_package_loads_no_numerical_library_until_asked():
    script = "import sys, stream_rec.cli.main; print({'numpy', 'numba', 'polars', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_examples_run():
    assert doctest.testmod(recommender) == (0, 5)
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, "python.md", None, 0))
    assert results.attempted > 0
    assert results.failed == 0

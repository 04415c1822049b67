import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.contracts import limits
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import decode
from stream_rec.errors import Rejected

NOW = 1_800_000_000.0


def meaning(rules=None, **fields):
    event = decode(json.dumps({"user_id": "u", "item_id": "i"} | fields).encode())
    name, rating, weight, time, hidden, _ = (rules or EventRules()).interpret(event, NOW)
    return {"type": name, "rating": rating, "weight": weight, "time": time, "hidden": hidden}


@pytest.mark.parametrize(
    ("fields", "weight"),
    [
        ({"type": "PURCHASE"}, 1.0),
        ({"type": "transaction"}, 1.0),
        ({"type": "Bookmark"}, 0.8),
        ({"type": "addtocart"}, 0.7),
        ({"type": "Add to cart"}, 0.7),
        ({"type": "view", "dwell_seconds": 31}, 0.5),
        ({"type": "view", "dwell_seconds": 30}, 0.3),
        ({"type": "pv"}, 0.3),
        ({"type": "click", "weight": 2}, 2.0),
        ({"type": "click", "weight": 0}, 0.0),
        ({"type": "dislike"}, -0.8),
    ],
)
def test_weights(fields, weight):
    assert meaning(**fields)["weight"] == weight


def test_settings_add_and_change_types():
    rules = EventRules(weights={"Comment Created": 0.8, "purchase": 3, "like": 0.1}, hide_seconds={"view": 60})
    weights = [meaning(rules, type=name)["weight"] for name in ("COMMENT CREATED", "buy", "like", "favorite")]
    assert weights == [0.8, 3, 0.1, 0.8]
    assert meaning(rules, type="pv", dwell_seconds=99)["hidden"] == 60
    assert meaning(rules, type="click")["hidden"] == 1_800


def test_a_weight_set_for_views_holds_for_long_views_too():
    assert meaning(EventRules(weights={"view": 2}), type="view", dwell_seconds=99)["weight"] == 2
    assert meaning(EventRules(weights={"view": 2, "long_view": 3}), type="view", dwell_seconds=99)["weight"] == 3


@pytest.mark.parametrize(
    "stamp",
    [1611903660, 1611903660000, "1611903660", "2021-01-29T07:01:00Z", "2021-01-29T09:01+02:00", "2021-01-29 07:01"],
)
def test_spellings_of_one_time(stamp):
    assert meaning(rating=3, timestamp=stamp)["time"] == 1611903660


def test_a_missing_or_far_future_time_is_the_arrival():
    times = [meaning(rating=3, timestamp=stamp)["time"] for stamp in (None, "2999-01-01T00:00:00Z", NOW + 299)]
    assert times == [NOW, NOW, NOW + 299]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rating": 214}, "outside the scale 0.5:5"),
        ({"rating": math.nan}, "rating: must be a number"),
        ({"rating": True}, "rating: must be a number"),
        ({}, "a type or a rating is required"),
        ({"type": "rating"}, "rating: required"),
        ({"type": "wink"}, "'wink' is unknown"),
        ({"type": "click", "weight": 1e9}, "weight: must be a number from -100 to 100"),
        ({"type": "click", "user_id": 1.5}, "user_id: must be"),
        ({"type": "click", "item_id": ""}, "item_id: must be"),
        ({"type": "click", "item_id": "x" * 257}, "1 to 256 characters"),
        ({"type": "click", "timestamp": "soon"}, "timestamp: must be a time, such as ISO 8601"),
        ({"type": "click", "timestamp": True}, "timestamp: must be a time"),
        ({"type": "click", "timestamp": -1}, "timestamp: must be a time"),
        ({"type": "click", "timestamp": "01/02/2021"}, "timestamp: the day and the month are ambiguous"),
        ({"type": "click", "timestamp": "1901-01-01T00:00:00Z"}, "1970 or later"),
        ({"type": "click", "padding": "x" * limits.MESSAGE_BYTES}, "the limit is 65,536"),
    ],
)
def test_rejections_name_the_cause(fields, cause):
    with pytest.raises(Rejected, match=cause):
        meaning(**fields)


def test_deep_nesting_is_refused():
    with pytest.raises(Rejected, match="recursion limit"):
        decode(b'{"user_id": 1, "item_id": 1, "extra": ' + b"[" * 5_000 + b"]" * 5_000 + b"}")


def test_no_added_field_turns_an_event_into_a_command():
    assert meaning(type="click", command="delete_user", id="u")["type"] == "click"


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)
FIELDS = ("type", "rating", "weight", "timestamp", "dwell_seconds", "event_id", "replay", "user_id", "command")
NEAR_EVENTS = st.dictionaries(st.sampled_from(FIELDS), st.floats(0, 6) | ANY_JSON, max_size=3).map(
    lambda fields: json.dumps({"user_id": 1, "item_id": 1, "type": "view"} | fields).encode()
)


@pytest.mark.parametrize("messages", [st.binary(), NEAR_EVENTS], ids=["bytes", "near events"])
def test_any_message_is_rejected_or_finite(messages):
    @given(messages)
    def check(message):
        try:
            _, rating, weight, time, *_ = EventRules().interpret(decode(message), NOW)
        except Rejected as rejection:
            cause = str(rejection)
        else:
            cause = None
            assert math.isnan(rating) or 0.5 <= rating <= 5
            assert abs(weight) <= limits.WEIGHT
            assert 0 <= time <= NOW + limits.FUTURE_SECONDS
        assert cause != ""

    check()

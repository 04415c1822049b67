import json
import time

import pytest

from stream_rec.contracts import limits
from tests.harness import changed, consuming
from tests.service.serving import ids, serving

CLICK = {"user_id": "ana", "item_id": "x", "type": "click"}


def nothing_was_sent(api):
    api.act("marker", "click", "marker")
    status = api.get("status")
    return (status["events_learned"], status["events_rejected"], status["lag"]) == (1, 0, 0)


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "application/json"])
def test_a_body_is_json_whatever_its_content_type(shop, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    response = shop.http.post("/v1/events", content=json.dumps(CLICK), headers=headers)
    assert response.json() == {"accepted": 1, "stored": False}


def test_a_bad_event_is_named_and_none_of_its_batch_is_sent(api):
    bad_events = {
        "outside the scale": CLICK | {"rating": 214},
        "is unknown": CLICK | {"type": "wink"},
        "Field required": {"user_id": "ana", "type": "click"},
        "must be a whole number, or text": CLICK | {"item_id": "x" * (limits.ID_CHARACTERS + 1)},
        "the limit is": CLICK | {"note": "x" * limits.MESSAGE_BYTES},
    }
    for cause, event in bad_events.items():
        response = api.http.post("/v1/events", json=[CLICK, CLICK, event, CLICK])
        (fault,) = response.json()["detail"]
        assert (response.status_code, fault["loc"][:2]) == (422, ["body", 2])
        assert cause in fault["msg"]
    assert nothing_was_sent(api)


def test_an_item_too_large_for_a_message_is_refused(api):
    item = {"item_id": "x", "categories": [f"{number:02}" + "😀" * 254 for number in range(limits.TAG_COUNT)]}
    response = api.http.put("/v1/items", json=[{"item_id": "fine"}, item | {"title": "😀" * 500}])
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", 1])
    assert api.get("status")["items"] == 0


def test_fields_of_our_own_commands_never_pass(api):
    sly = CLICK | {"replay": ["digest", 5], "dead_letter": "one", "command": "delete_user", "id": "ana"}
    api.post("events", sly)
    api.post("events", sly)
    assert api.get("users", user_id="ana")["events"] == 2


def test_events_are_checked_by_the_stored_models_rules(settings):
    with consuming(changed(settings, rating_scale=(0, 100), weights={"wink": 0.1})), serving(settings) as api:
        api.post("events", [CLICK | {"rating": 80}, CLICK | {"type": "wink"}])
        assert api.get("status")["events_learned"] == 2
        assert api.get("predict", user_id="ana", item_id="x")["rating"] > 5


@pytest.mark.parametrize("name", ["a\0b", "<script>alert(1)</script>", "a/b?c=d&e#f%", "名前 😀", " ", "\r\nX: y"])
def test_any_text_is_an_id(shop, name):
    shop.put("items", {"item_id": name, "title": name, "categories": [name]})
    shop.act(name, "click", name)
    assert ids(shop.get("recommendations", user_id=name, category=name, include_seen=True)) == [name]
    assert shop.get("users", user_id=name)["history"][0]["title"] == name


def test_a_user_is_read_whole_and_erased_whole(api):
    api.put("users", [{"user_id": "ana", "attributes": {"city": "Oslo", "age": 30}}])
    api.put("users", {"user_id": "ana", "attributes": {"age": None, "plan": "gold"}})
    now = time.time()
    api.post("events", [CLICK | {"timestamp": now - 9}, CLICK | {"item_id": "y", "rating": 4, "timestamp": now - 5}])
    record = api.get("users", user_id="ana")
    assert record["attributes"] == {"city": "Oslo", "plan": "gold"}
    assert [(entry["item_id"], entry["rating"]) for entry in record["history"]] == [("y", 4), ("x", None)]
    assert record["learned"]["events"] == record["events"] == 2
    api.delete("users", user_id="ana")
    api.post("events", CLICK | {"timestamp": now - 1})
    nothing = {"known_user": False, "events": 0, "attributes": {}, "history": [], "learned": {}}
    assert api.get("users", user_id="ana") == {"user_id": "ana"} | nothing


def test_an_event_hides_its_item_only_for_the_set_time(settings):
    with consuming(changed(settings, hide_seconds={"view": 60})), serving(settings) as api:
        ages = {"long ago": 120, "just now": 0}
        views = [CLICK | {"type": "view", "item_id": item, "timestamp": time.time() - ages[item]} for item in ages]
        api.post("events", [*views, CLICK | {"item_id": "long ago", "type": "impression"}])
        assert api.ids(user_id="ana") == ["long ago"]

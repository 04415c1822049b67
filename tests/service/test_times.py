"""A time means the same by HTTP, on the topic, in a file and in Python, and after it is read back and sent again."""

from datetime import date

import pytest

from stream_rec import Recommender
from stream_rec.errors import Rejected
from tests.harness import changed, consuming, eventually, run, send
from tests.service.serving import serving

AUGUST_25 = 1_661_385_600
END_OF_9999 = 253_402_300_799
TIMES = {
    "20220825": AUGUST_25,
    20220825: AUGUST_25,
    "2022-08-25 10:00:00 UTC": AUGUST_25 + 36_000,
    "25-08-2022 10:00": AUGUST_25 + 36_000,
    AUGUST_25 * 10**6: AUGUST_25,
    "20220825.0": 20_220_825,
}
EXPIRIES = {
    "9999-12-31T23:59:59Z": END_OF_9999,
    "9999-12-31T23:59:59.999999-05:00": END_OF_9999,
    "31/12/9999": END_OF_9999 - 86_399,
    END_OF_9999: END_OF_9999,
    END_OF_9999 * 1000: END_OF_9999,
    "6000-01-01": 127_174_492_800,
    "20220825": AUGUST_25,
    AUGUST_25 * 1000: AUGUST_25,
}


def stored_times(api, user):
    history = api.get("users", user_id=user)["history"]
    return [entry["timestamp"] for entry in sorted(history, key=lambda entry: entry["item_id"])]


def events(user, kind="click"):
    return [{"user_id": user, "item_id": item, "type": kind, "timestamp": time} for item, time in enumerate(TIMES)]


def test_events_times(stack, api, tmp_path):
    api.post("events", events("http"))
    send(stack, events("topic"))
    for item, time in enumerate(TIMES):
        (tmp_path / f"{item}.csv").write_text(f"user,item,timestamp\nfile,{item},{time}\n")
    assert run("replay", *sorted(tmp_path.glob("*.csv")), "--wait", settings=stack).returncode == 0
    for user in ("http", "topic", "file"):
        assert stored_times(api, user) == list(TIMES.values())
    refused = api.http.post("/v1/events", json=events("http")[0] | {"timestamp": "01/02/2021"})
    assert (refused.status_code, "day and the month are ambiguous" in refused.text) == (422, True)


def test_resent_dead_letters_keep_their_times(settings):
    with consuming(settings):
        send(settings, events("u", "wink"))
    with consuming(changed(settings, weights={"wink": 0.5})), serving(settings) as api:
        assert run("dead-letters", "--resend", settings=settings).returncode == 0
        eventually(lambda: api.get("status")["events_learned"] == len(TIMES), 30)
        eventually(lambda: api.get("status")["lag"] == 0, 30)  # The items follow the totals.
        assert stored_times(api, "u") == list(TIMES.values())


def test_an_expiry_can_be_read_back_and_put_again(stack, api, tmp_path):
    def items(way):
        return [{"item_id": f"{way}-{number}", "expires_at": time} for number, time in enumerate(EXPIRIES)]

    def read_back(way):
        return [item | {"expires_at": api.get("items", item_id=item["item_id"])["expires_at"]} for item in items(way)]

    api.put("items", items("http"))
    send(stack, [{"command": "put_item", "item": item} for item in items("topic")])
    rows = "".join("{item_id},{expires_at}\n".format_map(item) for item in items("file"))
    (tmp_path / "items.csv").write_text(f"item_id,expires_at\n{rows}")
    assert run("catalog", tmp_path / "items.csv", "--wait", settings=stack).returncode == 0
    for way in ("http", "topic", "file"):
        stored = read_back(way)
        assert [item["expires_at"] for item in stored] == list(EXPIRIES.values())
        api.put("items", stored)
        assert read_back(way) == stored


@pytest.mark.parametrize("time", ["20220825", "25 Aug 2022", "2022-08-25 00:00:00 UTC", date(2022, 8, 25)])
def test_the_recommender(time):
    def predicted(timestamp):
        shop = Recommender()
        shop.learn("u", "i", 1, timestamp=AUGUST_25 - 60)
        shop.learn("u", "i", 5, timestamp=timestamp)  # Replaces the first only if it is later.
        return shop.predict("u", "i")

    assert predicted(time) == predicted(AUGUST_25) != predicted(AUGUST_25 - 120)
    with pytest.raises(Rejected, match="ambiguous"):
        predicted("01/02/2021")

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from stream_rec.client import Client, Producer
from stream_rec.errors import Rejected, Unavailable
from tests.harness import eventually, free_port
from tests.service.serving import TEAS, TOOLS, ids


@pytest.fixture
def client(shop):
    with Client(str(shop.http.base_url)) as client:
        yield client


def test_queries_give_what_the_routes_give(shop, client):
    assert ids(client.recommend("tea-fan-1", n=4, category="tool")) == shop.ids(
        user_id="tea-fan-1", n=4, category="tool"
    )
    assert client.predict("tea-fan-1", TEAS[0]) == shop.get("predict", user_id="tea-fan-1", item_id=TEAS[0])
    assert client.trending(exclude=TEAS, cursor=None) == shop.get("trending", exclude=TEAS)
    assert client.similar_items(TEAS[0], n=3) == shop.get("similar-items", item_id=TEAS[0], n=3)
    assert client.similar_users("tea-fan-1", 3) == shop.get("similar-users", user_id="tea-fan-1", n=3)
    assert client.status()["items"] == 60


def test_browsing_goes_through_every_page(client):
    assert sorted(item["item_id"] for item in client.browse(n=7, category="tool")) == sorted(TOOLS)


def test_writes(client):
    when = datetime(2020, 1, 1, tzinfo=UTC)
    client.put_items({"item_id": 7, "title": "Seven"}, wait=True)
    client.put_users({"user_id": "ana", "attributes": {"city": "Oslo"}}, wait=True)
    assert client.send({"user_id": "ana", "item_id": 7, "rating": 4, "timestamp": when}, wait=True)["accepted"] == 1
    record = client.user("ana")
    assert record["attributes"] == {"city": "Oslo"}
    assert [(entry["title"], entry["timestamp"]) for entry in record["history"]] == [("Seven", when.timestamp())]
    client.delete_user("ana", wait=True)
    client.delete_item(7, wait=True)
    prediction = client.predict("ana", 7)
    assert (prediction["known_user"], prediction["known_item"]) == (False, False)


def test_errors_name_their_cause(client):
    with pytest.raises(Rejected, match=r"body\.0: rating: 9 is outside the scale"):
        client.send({"user_id": "ana", "item_id": "x", "rating": 9})
    with Client(f"http://127.0.0.1:{free_port()}") as nowhere, pytest.raises(Unavailable, match=r"127\.0\.0\.1"):
        nowhere.status()


def test_the_producer_sends_whole_batches_to_kafka(shop_settings, client):
    good = {"user_id": 196, "item_id": TEAS[0], "type": "click"}
    with Producer(shop_settings.kafka, shop_settings.topics[0]) as producer:
        with pytest.raises(Rejected, match=r"1\.item_id"):
            producer.send(good, {"user_id": 196})
        producer.send(good | {"item_id": TEAS[1]})
    history = eventually(lambda: client.user("196")["history"])
    assert [entry["item_id"] for entry in history] == [TEAS[1]]


def test_the_producer_keeps_the_order_of_a_visitors_events_and_sign_ins(shop_settings, client):
    def view(user, item, **fields):
        return {"user_id": user, "item_id": item, "type": "view"} | fields

    def met(user):
        return {entry["item_id"] for entry in client.user(user)["history"]}

    with Producer(shop_settings.kafka, shop_settings.topics[0]) as producer:
        first = view("first", TEAS[1], anonymous_id="shared", timestamp=1.7e9)
        producer.send(view("shared", TEAS[0], timestamp=1.7e9), first, view("shared", TEAS[2], timestamp=1.7e9))
    eventually(lambda: met("shared") == {TEAS[2]})
    assert met("first") == {TEAS[0], TEAS[1]}


def test_the_client_loads_no_numerical_library():
    check = "import sys, stream_rec.client; sys.exit(bool({'numpy', 'numba', 'fastapi'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0

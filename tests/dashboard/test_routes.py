import numpy as np
import pytest

from stream_rec.service.dashboard.item_map import ITEMS, USERS
from tests.dashboard.filling import describe
from tests.harness import changed, consuming, send
from tests.service.serving import serving

DATA_ROUTES = [("GET", "/dashboard/figures"), ("GET", "/dashboard/recent-user"), ("POST", "/dashboard/map")]
DATA_ROUTES += [("GET", "/dashboard/items"), ("GET", "/dashboard/item?item_id=a")]


def draw(client, **request):
    return client.post("/dashboard/map", json=request).raise_for_status().json()


def names(entries, field="item_id"):
    return {entry[field] for entry in entries}


def test_data_needs_an_admin_key_and_the_files_need_none(settings):
    with serving(changed(settings, admin_keys=["admin"], read_keys=["reader"])) as api:
        client = api.http
        for method, path in DATA_ROUTES:
            body = {"json": {}} if method == "POST" else {}
            keys = ("", "reader", "admin")
            answers = [client.request(method, path, headers={"X-API-Key": key}, **body) for key in keys]
            assert [answer.status_code for answer in answers] == [401, 403, 200], path
        assert client.get("/").is_success
        assert "javascript" in client.get("/dashboard/static/main.js").headers["Content-Type"]


def test_another_origin_gets_no_data(shop_site):
    for method, path in DATA_ROUTES:
        assert shop_site.client.request(method, path, headers={"Origin": "http://localhost:1"}).status_code == 403


def test_only_the_pages_own_files_are_served(shop_site):
    for name in ("routes.py", "..%2Froutes.py", "%2E%2E"):
        assert shop_site.client.get(f"/dashboard/static/{name}").status_code == 404


def test_users_lie_among_the_items_of_their_planted_taste(shop_site):
    drawn = draw(shop_site.client)
    shoppers = [user for user in drawn["users"] if "-fan-" in user["user_id"]]
    items, users = (np.array([entry["at"] for entry in entries]) for entries in (drawn["items"], shoppers))
    nearest = np.linalg.norm(users[:, None] - items, axis=2).argmin(axis=1)
    at_home = [
        user["user_id"].startswith(drawn["items"][item]["categories"][0].lower())
        for user, item in zip(shoppers, nearest, strict=True)
    ]
    assert len(at_home) > USERS * 0.9
    assert np.mean(at_home) > 0.6  # Chance is an eighth.


def test_the_map_is_a_bounded_and_steady_sample(settings):
    def click(user, item):
        return {"user_id": user, "item_id": item, "type": "click"}

    # Every item has two events, and the last ten have twenty more.
    events = [click(at % 700, at % 1000) for at in range(2000)]
    events += [click(user, item) for item in range(990, 1000) for user in range(item - 990, 200, 10)]
    with consuming(settings), serving(settings) as api:
        client = api.http
        send(settings, events)
        first = draw(client)
        assert (len(first["items"]), len(first["users"])) == (ITEMS, USERS)
        assert names(first["items"]) >= set(map(str, range(990, 1000)))

        unsampled_item = min(set(map(str, range(1000))) - names(first["items"]))
        unsampled_user = min(set(map(str, range(700))) - names(first["users"], "user_id"))
        earlier = [(item["item_id"], *item["at"]) for item in first["items"]]
        second = draw(client, earlier=earlier, user_id=unsampled_user, guests=[unsampled_item, "unknown"])
        assert names(second["items"]) == names(first["items"])
        assert names(second["guests"]) == {unsampled_item}
        before, after = (names(drawn["users"], "user_id") for drawn in (first, second))
        assert unsampled_user in after
        assert len(after) <= USERS + 1
        # While Redis grows its table, the few users of the sample's last bucket may come in another order.
        assert len(before - after) < 10

        erased = first["users"][0]["user_id"]
        describe(settings, [{"item_id": "999", "available": False}])
        send(settings, [{"command": "delete_item", "id": "998"}, {"command": "delete_user", "id": erased}])
        third = draw(client, earlier=earlier, user_id=erased, guests=["998", "999"])
        assert not {"998", "999"} & names(third["items"] + third["guests"])
        assert erased not in names(third["users"], "user_id")


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b'{"earlier": [["a", NaN, 0]]}',
        b'{"earlier": [["a", 1e30, 0]]}',
        b'{"user_id": "\\ud800"}',
        b'{"guests": [%s"a"]}' % (b'"a",' * 100),
        b"[" * 100_000,
    ],
    ids=["cut short", "NaN", "far away", "lone surrogate", "too many", "deep"],
)
def test_a_bad_request_for_a_map_is_refused(shop_site, body):
    answer = shop_site.client.post("/dashboard/map", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422


def test_the_recent_user_is_the_last_with_a_history(shop_site):
    def pick(**query):
        return shop_site.client.get("/dashboard/recent-user", params=query).json()["user_id"]

    for item in ("tent", "hammock", "compass", "rucksack", "mug", "tamper", "easel", "canvas", "rake", "hose"):
        send(shop_site.settings, [{"user_id": "latest", "item_id": f"classic-{item}", "type": "click"}])
    send(shop_site.settings, [{"user_id": "passer-by", "item_id": "classic-tent", "type": "click"}])
    assert pick() == "latest"
    assert pick(other_than="latest") not in ("latest", "passer-by", None)

"""Filters, rules, scenarios and pages over HTTP. tests/controls/ has their meaning in depth."""

import json
from collections import Counter

import polars as pl
import pytest

from stream_rec.client import Client
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.restore import restore
from stream_rec.store.connection import Store
from tests.harness import changed, run, send
from tests.service.serving import TEAS, TOOLS, ids, serving

ROUTES = [
    ("recommendations", {"user_id": "tea-fan-1"}),
    ("recommendations", {"user_id": "tea-fan-1", "strategy": "neighbours"}),
    ("recommendations", {"strategy": "latest"}),
    ("trending", {}),
    ("trending", {"type": "purchase"}),
    ("similar-items", {"item_id": TEAS[0]}),
    ("bought-together", {"item_id": TEAS[:2]}),
]


@pytest.fixture(scope="module")
def shop(shop):
    shop.put(
        "items",
        [
            {"item_id": item, "properties": {"price": number, "brand": "abcdef"[number % 6], "regions": ["EU"]}}
            for number, item in enumerate(TEAS + TOOLS)
        ],
    )
    for number in range(29):
        shop.act(f"buyer-{number}", "purchase", TEAS[0], TEAS[number + 1])
    return shop


def in_address(parameters):
    as_json = ("params", "boosts", "pins", "max_per")
    return {name: json.dumps(value) if name in as_json else value for name, value in parameters.items()}


@pytest.mark.parametrize(("route", "asked"), ROUTES)
def test_every_route_takes_the_controls_by_get_and_post(shop, route, asked):
    asked = asked | {
        "n": 5,
        "filter": "price BETWEEN 5 AND :most AND NOT brand = 'a'",
        "params": {"most": 29},
        "boosts": [{"filter": "brand = 'b'", "factor": 1e6}],
        "pins": [{"item_id": TEAS[29], "position": 2}],
        "max_per": {"brand": 1},
        "fields": ["price", "brand"],
    }
    items = shop.get(route, **in_address(asked))["items"]
    assert items == shop.post(route, asked)["items"]
    assert (items[0]["properties"]["brand"], items[1]["item_id"]) == ("b", TEAS[29])
    assert sorted(item["properties"]["brand"] for item in items) == list("bcdef")
    assert all(5 <= item["properties"]["price"] <= 29 for item in items)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("trending?filter=prize<5", "filter"),
        ("trending?filter=price<5&filter=price>1", "filter"),
        ("trending?boosts=[", "boosts"),
        ('trending?max_per={"colour":1}', "max_per"),
        ("trending?fields=colour", "fields"),
        ("trending?scenario=none", "scenario"),
        ("trending?strategy=rating", "strategy"),
        ("trending?include_seen=false", "include_seen"),
        ("trending?item_id=tea-1", "item_id"),
        ('trending?params={"a":1}', "params"),
        ("trending?type=dislike", "type"),
        ("similar-items?item_id=tea-1&type=purchase", "type"),
        ("similar-items?item_id=tea-1&item_id=tea-2", "item_id"),
        ("similar-items?item_id=tea-1&threshold=0.5", "threshold"),
        ("bought-together", "item_id"),
        ("recommendations?user_id=u&strategy=buy_again&include_seen=false", "include_seen"),
        ("recommendations", "user_id"),
    ],
)
def test_a_parameter_that_is_wrong_or_would_be_ignored_is_refused(shop, path, name):
    response = shop.http.get(f"/v1/{path}")
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["query", name])


def test_a_users_region_and_dislikes_apply_on_a_product_page_and_a_price_at_the_next_read(shop):
    def listed(user):
        return shop.ids("similar-items", item_id=TEAS[0], user_id=user, filter="regions = user.region AND price < 4")

    shop.put("users", [{"user_id": region, "attributes": {"region": region}} for region in ("EU", "US")])
    assert (sorted(listed("EU")), listed("US"), listed("stranger")) == (TEAS[1:4], [], [])
    shop.act("EU", "dislike", TEAS[1])
    shop.put("items", {"item_id": TEAS[2], "properties": {"price": 4}})
    assert listed("EU") == [TEAS[3]]


def test_pages_keep_pins_caps_and_groups_as_one_long_list_would(api):
    api.put("items", [{"item_id": n, "group_id": n // 2, "properties": {"brand": n // 8}} for n in range(40)])
    asked = {"strategy": "latest", "pins": [{"item_id": "0", "position": 6}], "max_per": {"brand": 3}}
    paged, cursor = [], ""
    while cursor is not None:
        page = api.post("recommendations", asked | {"n": 4, "cursor": cursor})
        paged, cursor = paged + ids(page), page["next_cursor"]
    assert paged == ids(api.post("recommendations", asked | {"n": 100}))
    assert (len(paged), paged[5]) == (15, "0")


def test_the_client_stores_a_scenario_that_every_service_uses_at_once(shop, shop_settings):
    cheap = {"name": "cheap / é", "filter": "price < 8", "n": 3}
    with Client(str(shop.http.base_url)) as client, serving(shop_settings) as other:
        for scenario in (cheap, cheap | {"filter": "price >= 30"}):
            client.put_scenarios(scenario, wait=True)
            assert client.scenario(cheap["name"]) == scenario
            assert other.ids("trending", scenario=cheap["name"]) == ids(client.trending(n=3, filter=scenario["filter"]))
        first, second = client.page("tea-fan-1", [{"scenario": cheap["name"]}, {"scenario": cheap["name"]}])["lists"]
        assert len({*ids(first), *ids(second)} & set(TOOLS)) == 6
        client.delete_scenario(cheap["name"], wait=True)
        assert scenario not in client.scenarios()
        assert other.http.get("/v1/trending", params={"scenario": cheap["name"]}).status_code == 422
    refused = shop.http.put("/v1/scenarios", json=[cheap, {"name": "typo", "filter": "prize < 8"}])
    assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (422, ["body", 1, "filter"])


def test_scenarios_are_checked_on_the_topic_and_outlast_a_fit_and_a_restore(api, stack, tmp_path):
    good, bad = {"name": "short", "n": 2}, {"name": "bad", "filter": "price <"}
    send(stack, [json.dumps({"command": "put_scenario", "scenario": each}).encode() for each in (good, bad)])
    api.act("ana", "click", "a", "b")
    assert run("fit", settings=stack).returncode == 0
    back_up(Store(stack), tmp_path / "backup")
    with Store(stack).client() as client:
        client.delete(Store(stack).home.scenarios)
    restore(Store(stack), tmp_path / "backup")
    assert (api.get("scenarios"), api.get("status")["events_rejected"]) == ({"scenarios": [good]}, 1)


def test_a_test_compares_scenarios_and_starts_afresh_when_one_changes(shop, shop_settings):
    variants = {name: {"scenario": name} for name in ("tea", "tool")}
    with serving(changed(shop_settings, variants=variants)) as api:
        assert api.get("recommendations", user_id="u")["variant"] is None
        api.put("scenarios", [{"name": name, "category": name} for name in variants])
        answers = [api.get("recommendations", user_id=user) for user in range(40)]
        assert all(answer["items"][0]["categories"] == [answer["variant"]] for answer in answers)
        shown = [{"user_id": 0, "item_id": "x", "type": "impression", "list_id": each["list_id"]} for each in answers]
        api.post("events", shown)
        counted = {name: counts["impressions"] for name, counts in api.get("status")["variants"].items()}
        assert counted == Counter(answer["variant"] for answer in answers)
        assert len(counted) == 2
        api.put("scenarios", {"name": "tea", "category": "tea", "diversity": 0.2})
        assert api.get("status")["variants"] == {}


@pytest.mark.parametrize(("name", "read"), [("lists.jsonl", pl.read_ndjson), ("lists.parquet", pl.read_parquet)])
def test_the_file_for_all_users_holds_what_the_service_gives(shop, shop_settings, tmp_path, name, read):
    asked = {"n": 4, "filter": "price < 50", "fields": "price"}
    flags = [word for flag, value in asked.items() for word in (f"--{flag}", value)]
    done = run("recommend", "--all", "--output", tmp_path / name, *flags, settings=shop_settings)
    assert done.returncode == 0, done.stderr
    lists = dict(read(tmp_path / name).select("user_id", "items").iter_rows())
    assert len(lists) == shop.get("status")["users"]
    for user in list(lists)[::40]:
        served = shop.get("recommendations", user_id=user, **asked)["items"]
        assert [(item["item_id"], item["properties"]) for item in lists[user]] == [
            (item["item_id"], item["properties"]) for item in served
        ]


def test_a_bad_filter_leaves_no_file(shop, shop_settings, tmp_path):
    done = run(
        "recommend", "--all", "--output", tmp_path / "lists.jsonl", "--filter", "prize<1", settings=shop_settings
    )
    assert "filter: no item has the property `prize`" in done.stderr
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])


def test_the_example_of_every_route_works_and_every_field_is_described(api):
    schema = api.http.get("/openapi.json").json()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            parameters = operation.get("parameters", [])
            assert all(each.get("description") for each in parameters), path
            query = {each["name"]: each["example"] for each in parameters if "example" in each}
            query |= {each["name"]: each["examples"]["small"]["value"] for each in parameters if "examples" in each}
            body = operation.get("requestBody") and operation["requestBody"]["content"]["application/json"]
            body = body and body["examples"]["small"]["value"]
            assert api.http.request(method, path, params=query, json=body).status_code == 200, (method, path)
    for name in ("Event", "ItemUpdate", "UserUpdate", "Pair", "ListRequest", "PageRequest", "Scenario", "Boost", "Pin"):
        fields = schema["components"]["schemas"][name]["properties"]
        assert [field for field in fields if "description" not in fields[field]] == [], name

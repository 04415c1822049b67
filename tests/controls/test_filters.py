"""Filters, held against SQLite's reading of the same condition."""

import re
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.errors import Rejected
from tests.controls.store import DAY, NOW, catalogue, ids, store

ITEMS = catalogue(150)
SCALARS = ["price", "stock", "brand", "maker", "sale"]


@pytest.fixture(scope="module")
def shop():
    return store(ITEMS)


@pytest.fixture(scope="module")
def table():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE items (id, price REAL, stock REAL, brand, maker, sale)")
    rows = [(item["item_id"], *map(item["properties"].get, SCALARS)) for item in ITEMS]
    database.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)", rows)
    return database


def joined(template, *parts):
    return st.builds(template.format, *parts)


OPERATORS = st.sampled_from(["=", "<>", "!=", "<", "<=", ">", ">="])
NOT = st.sampled_from(["", "NOT"])
NUMBERS = st.recursive(
    st.sampled_from(["price", "stock", "0.0", "2.0", "12.5", "-1.0", "50.0", "NULL", ":limit"]),
    lambda inner: joined("({} {} {})", inner, st.sampled_from("+-*/"), inner),
    max_leaves=3,
)
TEXTS = st.sampled_from(["brand", "maker", "'Acme'", "'O''Hara'", "'acme'", "'C'", "NULL", ":brand"])
CONDITIONS = st.recursive(
    st.one_of(
        st.sampled_from(["sale", "sale = false", "sale IS NOT TRUE"]),
        *(
            form
            for values in (NUMBERS, TEXTS)
            for form in (
                joined("{} {} {}", values, OPERATORS, values),
                joined("{} {} BETWEEN {} AND {}", values, NOT, values, values),
                joined("{} {} IN ({})", values, NOT, st.lists(values, min_size=1, max_size=3).map(", ".join)),
                joined("{} IS {} NULL", values, NOT),
            )
        ),
    ),
    lambda inner: joined("NOT ({})", inner) | joined("({} {} {})", inner, st.sampled_from(["AND", "OR"]), inner),
    max_leaves=4,
)


@settings(max_examples=400)
@given(CONDITIONS, st.sampled_from(["ranking", "trending", "latest", "rating"]), st.sampled_from([3, 150]))
def test_a_filtered_list_is_the_full_ranking_filtered(shop, table, condition, strategy, n):
    params = {"limit": 50.0, "brand": "' OR 1=1 --"}
    passing = {item for (item,) in table.execute(f"SELECT id FROM items WHERE {condition}", params)}
    whole = ids(shop.recommend(7, 150, strategy=strategy, now=NOW))
    filtered = shop.recommend(7, n, strategy=strategy, filter=condition, params=params, now=NOW)
    assert ids(filtered) == [item for item in whole if item in passing][:n]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("regions = 'EU'", lambda item: "EU" in item["properties"].get("regions", ())),
        ("'EU' IN regions", lambda item: "EU" in item["properties"].get("regions", ())),
        ("NOT regions = 'EU'", lambda item: "EU" not in item["properties"].get("regions", ["EU"])),
        ("regions IN :some", lambda item: {"US", "UK"} & set(item["properties"].get("regions", ()))),
        ("regions IS NULL", lambda item: not item["properties"].get("regions")),
        ("NOT categories = 'tea'", lambda item: "tea" not in item["categories"]),
        ("stock IN (:counts)", lambda item: item["properties"].get("stock") in (1, 3)),
        ("published_at > now() - INTERVAL '7 days'", lambda item: item["published_at"] > NOW - 7 * DAY),
        ("published_at < '2023-11-01'", lambda item: item["published_at"] < 1_698_796_800),
        ("regions = user.region", lambda item: "UK" in item["properties"].get("regions", ())),
        ("price < user.region OR stock = 2", lambda item: item["properties"].get("stock") == 2),
    ],
)
def test_lists_times_and_attributes(shop, condition, holds):
    shop.put_users([{"user_id": "brit", "attributes": {"region": "UK"}}])
    params = {"some": ["US", "UK"], "counts": [1, 3]}
    found = shop.recommend("brit", 150, filter=condition, params=params, now=NOW)
    assert set(ids(found)) == {item["item_id"] for item in ITEMS if holds(item)} != set()


def test_a_condition_sees_the_anchor(shop):
    anchor = next(item for item in ITEMS if item["properties"].get("price") == 99 and len(item["categories"]) == 2)
    found = shop.similar_items(anchor["item_id"], 150, filter="price < item.price AND categories = item.categories")
    cheaper = [item for item in ITEMS if item["properties"].get("price", 99) < 99]
    assert set(ids(found)) == {item["item_id"] for item in cheaper if {*item["categories"]} & {*anchor["categories"]}}


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("prize < 5", "no item has the property `prize`. Did you mean `price`?"),
        ("price < 'cheap'", "compares `price` (a number) with text"),
        ("brand = 3", "compares `brand` (text) with a number"),
        ("price", "compares `price` (a number) with true or false"),
        ("brand + 1 > 2", "does arithmetic on `brand` (text)"),
        ("price < :most", "uses :most, which is not in `params`"),
        ("price < item.price", "item_id: is required"),
        ("published_at > 'soon'", "compares a time with text that is not one"),
        ("lower(brand) = 'a'", "calls lower()"),
        ("brand LIKE 'A%'", "has `LIKE`"),
        ("price < 5; DROP TABLE items", "has `;`"),
        ("price IN (SELECT 1)", "has `SELECT`"),
        ("price < 5 AND", "is not SQL at `AND` (character 13)"),
        ("brand = 'Acme", "a quote or a comment that is not closed"),
        ("(" * 17 + "sale" + ")" * 17, "more than 16 deep"),
        (" OR ".join(["price = 1"] * 51), "has 101 operators"),
        ("brand = '" + "a" * 5_000 + "'", "at most 4096 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_condition_is_refused_with_its_cause(shop, condition, cause):
    with pytest.raises(Rejected, match=re.escape(cause)):
        shop.recommend(7, filter=condition)


def test_a_change_is_seen_at_the_next_read_and_a_rare_match_is_found_in_a_large_catalogue():
    shop, cheap = store(catalogue(5_000)), "price < 0.5 AND stock > 0 AND \"on order\" = 'yes'"
    shop.put_items([{"item_id": "item-1", "properties": {"on order": "no"}}])
    for item in ("item-4999", "item-3", "brand-new"):
        assert ids(shop.recommend("new", filter=cheap)) == []
        shop.put_items([{"item_id": item, "properties": {"price": 0.25, "stock": 1, "on order": "yes"}}])
        assert ids(shop.recommend("new", filter=cheap)) == [item]
        shop.put_items([{"item_id": item, "properties": {"stock": None}}])
    half = shop.recommend("new", 50, filter="price < 50", fields=["price"])
    assert [item.properties["price"] < 50 for item in half] == [True] * 50


def test_items_that_disagree_on_a_kind_are_compared_by_their_own():
    sizes = {"a": 38, "b": "M", "c": 44, "d": None}
    shop = store([{"item_id": item, "properties": {"size": size}} for item, size in sizes.items()], 50)
    found = {text: sorted(ids(shop.trending(filter=text))) for text in ("size > 40", "NOT size > 40", "size = 'M'")}
    assert list(found.values()) == [["c"], ["a"], ["b"]]
    assert ids(shop.trending(filter="size IS NULL")) == ["d"]

"""Mappings, with no server."""

import json
from contextlib import suppress
from decimal import Decimal

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from stream_rec.config.sources import PRESETS, Source
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import decode
from stream_rec.errors import Rejected, StreamRecError
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log
from stream_rec.settings import load_settings
from stream_rec.sources.decoder import read_json
from stream_rec.sources.mapper import Mapper
from stream_rec.sources.paths import compile_path
from stream_rec.sources.snowplow import COLUMNS
from tests.sources.messages import VISITS, as_lines, lines, segment

ORDERS = {"each": "lines", "type": "purchase", "fields": {"user_id": "customer.id", "item_id": "line.sku"}}


def made(message, *fields, key=None, **source):
    found = Mapper(Source(**source)).map(message, EventRules(), lambda: key)
    return [tuple(each.get(name) for name in fields) for each in found] if fields else found


def values(keys, leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4))


NAMES = st.sampled_from(["a", "b", "line"])
VALUES = values(NAMES, st.sampled_from([None, False, True, 0, 1, "", "x"]))
PATHS = st.recursive(
    st.lists(NAMES, min_size=1, max_size=3).map(".".join),
    lambda inner: (
        st.tuples(inner, st.sampled_from([" || ", " && "]), inner).map(lambda parts: f"({''.join(parts)})")
        | st.tuples(inner, st.sampled_from([" == 'x'", " != 'x'", " == `0`", "[0]", ".a"])).map(
            lambda parts: f"({''.join(parts)})"
        )
    ),
)


@given(PATHS, st.dictionaries(NAMES, VALUES), VALUES)
def test_a_path_gives_what_the_library_gives(path, message, line):
    assert repr(compile_path(path, True)(message, line)) == repr(jmespath.search(path, message | {"line": line}))


WORDS = "event type userId anonymousId properties products product_id quantity batch timestamp op after before id "
WORDS += "event_name user_id items item_id title expires_at tags price stock schema payload"
LEAVES = st.sampled_from([None, True, -1, 1.5, 1e400, 10**30, "", "d", "purchase", "identify", "Order Completed"])


@given(
    st.sampled_from(PRESETS),
    st.dictionaries(st.sampled_from(WORDS.split()), values(st.sampled_from(WORDS.split()), LEAVES)),
    VALUES,
)
def test_no_message_crashes_a_preset(preset, message, key):
    for each in (message, segment(0, "Order Completed") | message, None):
        with suppress(Rejected):
            for one in made(read_json(json.dumps(each).encode()), key=key, preset=preset):
                assert decode(to_json(one))


def test_an_order_gives_an_event_for_each_line_with_an_item():
    order = {"customer": {"id": 7}, "lines": [{"sku": "a"}, {"note": "shipping"}, {"sku": 12}]}
    assert made(order, "user_id", "item_id", "type", **ORDERS) == [(7, "a", "purchase"), (7, 12, "purchase")]
    for broken, cause in (({"lines": []}, "nothing at `line.sku`"), ({"customer": None}, "nothing at `customer.id`")):
        with pytest.raises(Rejected, match=cause):
            made(order | broken, **ORDERS)


def test_two_lines_for_one_item_both_count_and_a_negative_quantity_is_a_return():
    products = [*lines("a", "a"), {"sku": "b", "quantity": "0"}, {"sku": "c", "quantity": -1}]
    events = made(segment(0, "order completed", products=products), "event_id", "type", "weight", preset="rudderstack")
    assert len({event_id for event_id, *_ in events}) == 4
    assert [event[1:] for event in events] == [
        ("purchase", None),
        ("purchase", None),
        ("purchase", 0),
        ("refund", None),
    ]


def test_a_preset_can_be_amended():
    amended = {
        "preset": "segment",
        "fields": {"item_id": "line.sku"},
        "types": {"Product Shared": "favorite", "Product Viewed": ""},
    }
    batch = {
        "batch": [
            segment(0, name, product_id="a", sku="b") for name in ("Product Shared", "Product Viewed", "Product Added")
        ]
    }
    assert made(batch, "item_id", "type", **amended) == [("b", "favorite"), ("b", "add_to_cart")]


def test_only_a_review_gives_a_rating():
    for name, rating in (("Product Reviewed", 4), ("Product Viewed", None)):
        assert made(segment(0, name, product_id="a", rating="4", list_id=7), "rating", preset="segment") == [(rating,)]


def test_snowplows_columns_are_where_its_documentation_puts_them():
    places = {"event": 6, "user_id": 13, "contexts": 53, "unstruct_event": 59, "ti_sku": 69, "derived_tstamp": 125}
    assert ({name: COLUMNS.index(name) + 1 for name in places}, len(COLUMNS)) == (places, 131)


def test_a_row_of_a_table_becomes_an_item():
    row = {"id": 5, "sku": "x", "name": "Pan", "description": "__debezium_unavailable_value", "tags": "Iron, Cook"}
    row |= {
        "price": Decimal("12.50"),
        "stock": 0,
        "colour": None,
        "photo": b"\x89",
        "unitCost": 4,
        "expires_at": 21_915,
    }
    expected = {
        "item_id": 5,
        "title": "Pan",
        "categories": ["Iron", "Cook"],
        "available": False,
        "expires_at": 1893456000,
    }
    expected["properties"] = {"sku": "x", "price": 12.5, "stock": 0, "colour": None}
    for message in ({"op": "u", "before": None, "after": row}, row | {"__deleted": "false"}):
        assert made(message, "item", preset="debezium") == [(expected,)]
    with pytest.raises(Rejected, match="price: is in Base64"):
        made({"op": "u", "after": row | {"price": "BOI="}}, preset="debezium")
    own = {"preset": "debezium", "fields": {"item_id": "sku"}, "properties": {"eur": "price"}}
    ((item,),) = made({"op": "c", "after": row}, "item", key={"id": 5}, **own)
    assert (item["item_id"], item["properties"]) == ("x", {"eur": 12.5})
    assert made(None, key={"id": 5}, **own) == made({"op": "t"}, **own) == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"preset": "segmnet"}, "preset"),
        ({"fields": {"user_id": "a..b"}}, "not a JMESPath expression"),
        ({"fields": {"user": "a"}}, "has no 'user'"),
        ({"fields": {"user_id": "a", "item_id": "b"}}, "give a `type`"),
        ({"format": "avro"}, "needs the setting schema_registry"),
        ({"topic": "stream-rec.events"}, "named twice"),
        ({"preset": "debezium", "type": "view"}, "are for events"),
    ],
)
def test_a_bad_source_names_the_cause(source, cause):
    with pytest.raises(StreamRecError, match=cause):
        load_settings(sources=[{"topic": "theirs", **source}])


@pytest.mark.parametrize("preset", VISITS)
def test_a_test_on_a_file_does_not_know_who_a_visitor_will_prove_to_be(tmp_path, preset):
    (path := tmp_path / "messages").write_bytes(as_lines(VISITS[preset]))
    log = read_log([path], LogOptions(source=Source(preset=preset)))
    assert (log.arrays()[1], log.arrays(signed_in=True)[1]) == (["cookie", "ana"], ["ana"])
    assert len(log.arrays()[0].users) == 6


def test_the_settings_mapping_reads_the_files_that_it_fits(tmp_path):
    contents = {
        '{"customer": {"id": 7}, "lines": [{"sku": "a"}, {"sku": "b"}]}': {"purchase": 2},
        '{"user_id": 7, "item_id": "a", "type": "view"}': {"view": 1},
        "user,item\n7,a\n": {"click": 1},
    }
    for content, types in contents.items():
        (path := tmp_path / "log").write_text(content)
        assert read_log([path], LogOptions(sources=[Source(preset="ga4"), Source(**ORDERS)])).types == types

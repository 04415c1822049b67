"""Files as public data sets and shop systems write them."""

import io
import json
from datetime import datetime

import fastavro
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from stream_rec import Recommender
from stream_rec.errors import StreamRecError
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log
from tests.sources.messages import VISITS, as_lines


def items(path, **columns):
    return {item.pop("item_id"): item for item in read_catalog(path, LogOptions(columns))}


def events(path, *fields, **columns):
    log = read_log([path], LogOptions(columns))
    return pl.concat(log.in_time_order()).select("user", "item", *fields).rows()


def weights(path, **columns):
    return read_log([path], LogOptions(columns)).arrays()[0].weights.tolist()


@pytest.mark.parametrize(
    "content",
    [
        "id,title,video\n7,Dunes,False\n8,Fjords,True\n",
        'Book Id,Title,ISBN\n7,Dunes,"="""""\n8,Fjords,"=""0012"""\n',
        "sku,id,name\nsame,7,Dunes\nsame,8,Fjords\n",
        '[{"item_id": 7, "title": "Dunes"},\n {"item_id": 8, "title": "Fjords"}]',
        "{'asin': '7', 'title': 'Dunes'}\n{'asin': '8', 'title': 'Fjords'}\n",
        '{\n "products": [{"id": 7, "title": "Dunes"}, {"id": 8, "title": "Fjords"}]\n}',
    ],
)
def test_the_id_is_a_column_whose_values_can_be_ids(write, content):
    assert {name: item["title"] for name, item in items(write(content)).items()} == {"7": "Dunes", "8": "Fjords"}


def test_ids_that_repeat_are_refused_unless_named_and_then_count_once(write):
    path = write("product_id,name,colour\n1,Mug,\n1,,red\n2,Jug,\n")
    with pytest.raises(StreamRecError, match=r"'product_id' cannot be the items' ids.*--columns item="):
        items(path)
    catalog = read_catalog(path, LogOptions({"item": "product_id"}))
    assert next(iter(catalog)) == {"item_id": "1", "title": "Mug", "properties": {"colour": "red"}}
    assert catalog.summary[1].startswith("2 items")


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("genres", ["[{'id': 5, 'name': \"Children's\"}, {'id': 6, 'name': 'War'}]", "[]"], ["Children's", "War"]),
        ("tags", ["Oak, Kitchen", "Pine"], ["Oak", "Kitchen"]),
        ("genre", ["War, Drama", "Drama"], ["War", "Drama"]),
        ("genre:token_seq", ["War Drama", "Drama"], ["War", "Drama"]),
        ("category", ["Toys, Games & Puzzles", "Books"], ["Toys, Games & Puzzles"]),
        ("categories", ["Toys, Games|Books", "Books"], ["Toys, Games", "Books"]),
        ("product_type", ["Home > Cups, Mugs & Jugs", "Home > Pans"], ["Home", "Cups, Mugs & Jugs"]),
    ],
)
def test_lists_of_categories(write, name, cells, first):
    assert items(write(pl.DataFrame({"id": [1, 2], name: cells}).write_csv()))["1"]["categories"] == first


def test_further_columns_become_typed_properties_unless_left_out(write):
    path = write(
        "id;Unit Price;Size;zip;Organic;regions;kg;Unit cost;note;stock\n"
        "a;1.299,50 €;42;0150;yes;EU|US;1,5;3;x;0\n"
        "b;on request;M;1010;no;EU;NA;4;y;2\n"
    )
    first, second = items(path, **{"properties.note": "", "properties.price": "Unit Price"}).values()
    typed = {"price": 1299.5, "size": "42", "zip": "0150", "organic": True, "regions": ["EU", "US"], "kg": 1.5}
    assert first == {"available": False, "properties": typed | {"stock": 0}}
    assert (second["available"], second["properties"]["price"], "kg" in second["properties"]) == (
        True,
        "on request",
        False,
    )
    assert items(path, properties="")["a"] == {"available": False}


@pytest.mark.parametrize(
    "price", ["12.5", "1.25E+01", "\uff11\uff12.\uff15", '"12,50"', "$12.50", "EUR 12.5", '"12,50 kr"']
)
def test_prices_and_dates_as_spreadsheets_save_them(write, price):
    assert items(write(f"id,price,published_at\na,{price},45365\n"))["a"] == {
        "published_at": 1710374400,
        "properties": {"price": 12.5},
    }


def test_a_date_before_1970_is_kept(write):
    model = Recommender()
    model.put_items(read_catalog(write("id,release_date\nolder,1895-12-28\nold,1942-11-26\nnew,1999-01-01\n")))
    assert [item.id for item in model.recommend(strategy="latest", filter="published_at < '1950-01-01'")] == [
        "old",
        "older",
    ]


def test_a_column_that_names_most_users_na_is_not_the_user(write):
    rows = "".join(f"{at // 2};NA;tea\n" for at in range(40))
    assert len({user for user, _ in events(write("sessionId;userId;itemId\n" + rows))}) == 20


def test_a_file_of_messages_with_no_preset_says_which_to_give(write):
    with pytest.raises(StreamRecError, match="--preset ga4"):
        events(write(as_lines(VISITS["ga4"])))


def test_a_merchant_feed(write):
    feed = (
        "id\ttitle\tavailability\tprice\tbrand\titem_group_id\tproduct_type\texpiration_date\n"
        "p1\tOak tray\tin stock\t19.00 EUR\tElm\ttray\tHome > Trays\t2031-01-01\n"
        "p2\tAsh tray\tout_of_stock\t1,200.00 EUR\tElm\ttray\tHome > Trays\t\n"
    )
    first, second = items(write(feed)).values()
    described = {"title": "Oak tray", "categories": ["Home", "Trays"], "available": True, "group_id": "tray"}
    assert first == described | {"expires_at": 1924992000, "properties": {"price": 19, "brand": "Elm"}}
    assert (second["available"], second["properties"]["price"]) == (False, 1200)


SHOPIFY_ROWS = """
tee,Wave tee,"<p>Soft &amp; light,</p>
<p>in cotton</p>",Tide,Shirts,"Summer, Sale",TRUE,Size,S,T-S,shopify,0,deny,20.00,4.10,active
tee,,,,,,,,M,T-M,shopify,0,continue,22.00,4.10,
tee,,,,,,,,,,,,,,,
cap,Wave cap,,Tide,Hats,,TRUE,Title,Default Title,,,0,deny,9.50,2,active
bag,Wave bag,,Tide,Bags,,TRUE,Title,Default Title,B-1,shopify,7,deny,30,2,draft
"""
SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Name,Option1 Value,Variant SKU,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Cost per item,Status",
    "URL handle,Title,Description,Vendor,Type,Tags,Published on online store,Option1 name,Option1 value,SKU,"
    "Inventory tracker,Inventory quantity,Continue selling when out of stock,Price,Cost per item,Status",
]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["older", "newer"])
def test_a_shopify_export(write, header):
    read = items(path := write(header + SHOPIFY_ROWS))
    assert {name: item["available"] for name, item in read.items()} == {
        "T-S": False,
        "T-M": True,
        "cap": True,
        "B-1": False,
    }
    assert read["T-M"] == {
        "title": "Wave tee - M",
        "categories": ["Shirts", "Summer", "Sale"],
        "available": True,
        "group_id": "tee",
        "description": "Soft & light, in cotton",
        "properties": {"size": "M", "sku": "T-M", "brand": "Tide", "price": 22, "stock": 0, "handle": "tee"},
    }
    products = items(path, item=header.partition(",")[0])
    assert list(products) == ["tee", "cap", "bag"]
    assert (products["tee"]["title"], products["tee"]["properties"]["price"]) == ("Wave tee", 22)


def test_a_woocommerce_export(write):
    read = items(
        write(
            "ID,Type,SKU,Name,Published,In stock?,Stock,Sale price,Regular price,Categories,Brands,Parent,"
            "Attribute 1 name,Attribute 1 value(s),Meta: _supplier\n"
            '1,variable,hood,Hoodie,1,1,,,,"Wear > Tops, Tea\\, coffee",Loom,,Colour,"Red, Blue",secret\n'
            "2,variation,,Hoodie - Red,1,0,0,,40,,,hood,Colour,Red,\n"
            "3,variation,,Hoodie - Blue,1,backorder,-2,35,40,,,id:1,Colour,Blue,\n"
            "4,simple,,Sock,-1,1,,,5,Wear,,,,,\n"
        )
    )
    assert [(item["available"], item.get("group_id")) for item in read.values()] == [
        (True, "1"),
        (False, "1"),
        (True, "1"),
        (False, None),
    ]
    assert read["3"]["categories"] == ["Wear", "Tops", "Tea, coffee"]
    assert read["3"]["properties"] == {
        "colour": ["Blue"],
        "brand": "Loom",
        "price": 35,
        "regular_price": 40,
        "stock": -2,
    }
    assert read["1"]["properties"]["price"] == 35


@pytest.mark.parametrize(
    ("read", "content", "start"),
    [
        (
            items,
            "1|Dunes (1995)|01-Jan-1995||http://example.org/1|0\n2|Fjords|02-Feb-1996||http://example.org/2|1\n",
            "item=1,title=2",
        ),
        (items, "1,Dunes,1995-01-01\n2,Fjords,1996-02-02\n", "item=1,title=2"),
        (events, "5,2014-04-06T18:44:58Z,41,1250,1\n6,2014-04-07T09:40:13Z,42,990,2\n", "user=1,item=3,timestamp=2"),
        (events, "5,41,7,pv,1511544070\n6,42,7,buy,1511561733\n", "user=1,item=2,type=4,timestamp=5"),
        (events, "5,41,1511544070\n6,42,1511561733\n", "user=1,item=2,timestamp=3"),
        (events, "".join(f"u{at},song,{1 + 500 // at // at}\n" for at in range(1, 60)), "user=1,item=2,count=3"),
        (events, "user,item,seen_on\na,b,2024-03-01 10:00\n", "timestamp=seen_on"),
        (events, "user,item,did\na,b,purchase\n", "type=did"),
        (events, "user,item,user_action\na,b,poke\n", "type=user_action"),
    ],
)
def test_a_guess_that_the_values_do_not_bear_out_is_refused_with_columns_that_work(write, read, content, start):
    path = write(content)
    with pytest.raises(StreamRecError, match=f"--columns {start}(,? or give|$)"):
        read(path)
    columns = dict(pair.split("=") for pair in start.split(","))
    assert read(path, **columns if "poke" not in content else {"type": ""})


def test_a_time_that_given_columns_leave_out_is_pointed_out(write):
    log = read_log([write("a,b,4,x,1511544070\n")], LogOptions({"user": "1", "item": "2", "rating": "3"}))
    assert "'5' looks like the timestamp, and is NOT read" in log.summary()[0]


def test_other_recommenders_exports(write):
    gorse = "feedback_type,user_id,item_id,time_stamp\ndislike,bo,pan,2024-05-01 08:00:00 +0000 UTC\n"
    assert events(write(gorse), "type", "time") == [("bo", "pan", "dislike", 1714550400)]
    personalize = (
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nbo,pan,1600000000,RATING,4\nbo,pot,1600000001,click,55\n"
    )
    assert events(write(personalize), "rating") == [("bo", "pan", 4), ("bo", "pot", None)]
    assert events(write("user,item,rating,\nbo,pan,4,seen\nbo,pot,3,\n"), "rating") == [
        ("bo", "pan", 4),
        ("bo", "pot", 3),
    ]


def test_quantities_and_returns(write):
    rows = "bo,pan,1,1600000000\nbo,pot,10,1600000001\nbo,pan,-1,1600000002\n"
    path = write("CustomerID,StockCode,Quantity,InvoiceDate\n" + rows)
    assert [event[2] for event in events(path, "type")] == ["purchase", "purchase", "refund"]
    assert weights(path) == [1, 1, 0]
    assert weights(write('user,item,qty\nbo,a,"1,200"\nbo,b,(1)\nbo,c,2-\nbo,d,\u22121\n')) == [1, 0, 0, 0]
    # Replay must still know the rows of a log that was sent with its quantities unread.
    assert read_log([path]).digest == read_log([path], LogOptions({"quantity": ""})).digest
    with pytest.raises(StreamRecError, match="line 2: quantity 'some' is not a plain number"):
        weights(write("user,item,qty\nbo,pan,some\n"))


@pytest.mark.parametrize("columns", [{}, {"weight": "weight"}, {"count": "weight"}])
def test_play_counts_of_any_size_have_diminishing_returns(write, columns):
    path = write("userID\tartistID\tweight\n1\t9\t1\n1\t7\t100\n1\t8\t1000000\n")
    assert weights(path, **columns) == pytest.approx([0.3, 0.9, 2.1])


@pytest.mark.parametrize(
    "session",
    [
        {
            "session": 1,
            "events": [
                {"aid": 5, "ts": 1600000000000, "type": "clicks"},
                {"aid": 6, "ts": 1600000001000, "type": "orders"},
            ],
        },
        {"user_id": 1, "products": [{"id": 5}, {"id": 6}]},
        {"user_id": 1, "items": [5, 6]},
    ],
)
def test_nested_sessions_give_a_row_for_each_member(write, session):
    for content in (json.dumps(session), json.dumps([session], indent=1)):
        assert events(write(content)) == [("1", "5"), ("1", "6")]


def test_a_list_is_never_taken_for_an_id(write):
    with pytest.raises(StreamRecError, match="is a list, and no id"):
        events(write('user,item\nbo,"[5, 6]"\n'))


def test_a_workbook_and_an_avro_file(write):
    with xlsxwriter.Workbook(workbook := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Sales")
        for year, user in ((2023, 501), (2024, 502)):
            sheet = book.add_worksheet(str(year))
            sheet.write_row(0, 0, ["Customer ID", "StockCode", "InvoiceDate"])
            sheet.write_row(1, 0, [user, "007", datetime(year, 1, 2, 9, 30)])
    expected = [("501", "007", 1672651800), ("502", "007", 1704187800)]
    assert events(path := write(workbook.getvalue()), "time") == expected
    assert "and not 'About'" in read_log([path]).summary()[0]
    fields = [{"name": name, "type": kind} for name, kind in (("user", "string"), ("item", "string"), ("ts", "long"))]
    rows = [dict(zip(("user", "item", "ts"), row, strict=True)) for row in expected]
    fastavro.writer(avro := io.BytesIO(), {"type": "record", "name": "Row", "fields": fields}, rows)
    assert events(write(avro.getvalue()), "time") == expected


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_frame_of_items_is_read_as_a_file_is(frame):
    model = Recommender()
    model.put_items(frame({"id": [1, 2], "video": [False, False], "tags": ["Oak, Ash", "Oak"], "stock": [3, 0]}))
    assert [(item.id, item.details["categories"]) for item in model.recommend("new")] == [("1", ["Oak", "Ash"])]

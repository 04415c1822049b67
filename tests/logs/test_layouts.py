"""One log, saved in many ways, and samples written in the layouts of well-known public logs."""

import csv
import gzip
import io
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log

HEADER = "user,item,rating,timestamp\n"
ROWS = "007,NA,4.5,1600000300\n-9223372036854775808,é,3,1600000100\n18446744073709551615,0042,1,1600000200\n"
CLEAN = HEADER + ROWS
EXPECTED = [
    ("-9223372036854775808", "é", None, 3.0, 1600000100),
    ("18446744073709551615", "0042", None, 1.0, 1600000200),
    ("007", "NA", None, 4.5, 1600000300),
]


def events(*paths, rules=None, **options):
    log = read_log(paths, LogOptions(**options), rules)
    return pl.concat(log.in_time_order()).select("user", "item", "type", "rating", "time").rows()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


TYPED = pl.read_csv(CLEAN.encode(), schema_overrides={"user": pl.String, "item": pl.String})
SAVED = {
    "clean": CLEAN,
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in [";", "\t", "|", " ", "::", "   ", ", "]},
    **{f"no header {s!r}": ROWS.replace(",", s) for s in [",", ";", "\t", "|", " ", "::"]},
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Ratings by user and item\nExported 2024-01-05, 10:00\n\n" + CLEAN,
    "padded title": "Ratings;;;\n;;;\n" + CLEAN.replace(",", ";"),
    "separator hint": "sep=,\n" + CLEAN,
    "remarks and no header": "sep=,\n# user ratings, 2020\n" + ROWS,
    "decimal comma": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "all quoted": TYPED.write_csv(quote_style="always"),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "index column": TYPED.with_row_index("").write_csv(),
    "other names and order": TYPED.select(
        EVENT_TIME="timestamp", note=pl.lit('a, "b"\nc'), SKU="item", Overall="rating", visitorId="user"
    ).write_csv(),
    "two files end to end": HEADER + ROWS.replace("\n", "\n\ufeff" + HEADER, 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": TYPED.write_ndjson(),
    "Parquet": parquet(TYPED),
    "Parquet with times": parquet(TYPED.with_columns(pl.from_epoch("timestamp").dt.replace_time_zone("UTC"))),
    "Parquet in gzip": gzip.compress(parquet(TYPED)),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_log(write, way):
    path = write(SAVED[way])
    assert events(path) == EXPECTED
    assert read_log([path]).digest == read_log([write(CLEAN)]).digest


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


PUBLIC = {
    "RetailRocket": (
        "timestamp,visitorid,event,itemid,transactionid\n1433221000117,25,view,35,\n1433221001500,25,addtocart,35,\n"
        "1433221002000,25,transaction,35,40\n",
        {},
        ("25", "35", "view", None, 1433221000.117),
    ),
    "Amazon as JSON Lines": (
        '{"reviewerID": "A1X", "asin": "0000013714", "reviewerName": "Al", "helpful": [0, 0], "reviewText": "So, '
        '\\"good\\"", "overall": 5.0, "unixReviewTime": 1252800000, "reviewTime": "09 13, 2009"}\n',
        {},
        ("A1X", "0000013714", None, 5.0, 1252800000),
    ),
    "Amazon as CSV, item first": (
        "0001388703,A1Z,5.0,1387670400\nB00005,A2Y,4.0,1387670500\n",
        {"columns": {"user": "2", "item": "1"}},
        ("A1Z", "0001388703", None, 5.0, 1387670400),
    ),
    "Book-Crossing": (
        '"User-ID";"ISBN";"Book-Rating"\r\n"11";"\\"0345º\\"";"0"\r\n"12";"844\\"";"7"\r\n'.encode("latin-1"),
        {"encoding": "latin-1"},
        ("11", '"0345º"', None, 0.0, 0),
    ),
    "MovieLens": ("userId,movieId,rating,timestamp\r\n1,31,2.5,1260759144\r\n", {}, ("1", "31", None, 2.5, 1260759144)),
    "Taobao": (
        "1,2268,2520,pv,1511544070\n1,2333,2520,buy,1511561733\n",
        {"columns": {"type": "4", "timestamp": "5"}},
        ("1", "2268", "pv", None, 1511544070),
    ),
    "Online Retail": (
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
        '5363,85123A,"FRAME 7"" SINGLE, RED",6,12/1/2010 8:26,2.55,17850,France\n'
        "5364,71053,LANTERN,6,12/13/2010 14:02,3.39,17850,France\n",
        {},
        ("17850", "85123A", "purchase", None, at(2010, 12, 1, 8, 26)),
    ),
    "FilmTrust": ("1 1 2\r\n1 2 3.5\r\n", {}, ("1", "1", None, 2.0, 0)),
    "Last.fm plays": ("userID\tartistID\tweight\n2\t51\t13883\n", {}, ("2", "51", "click", None, 0)),
    "Last.fm listens": (
        'user_1\t2009-05-04T23:08:57Z\tf1b1\tThe "Band"\t\t"Open\nuser_1\t2009-05-05T13:54:10Z\ta7f7\t坂\t\tMix 12"\n',
        {"columns": {"user": "1", "item": "3", "timestamp": "2"}},
        ("user_1", "f1b1", "click", None, at(2009, 5, 4, 23, 8, 57)),
    ),
    "REES46": (
        "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session\n"
        "2019-10-01 00:00:00 UTC,cart,4460,21038,,acme,35.79,5413,72d7-6f\n",
        {},
        ("5413", "4460", "cart", None, at(2019, 10, 1)),
    ),
    "RecBole": ("user_id:token\titem_id:token\trating:float\n1\t2\t3\n", {}, ("1", "2", None, 3.0, 0)),
    "pairs": ("ana,tea\nben,jam\n", {}, ("ana", "tea", "click", None, 0)),
}


@pytest.mark.parametrize("layout", PUBLIC)
def test_public_layouts(write, layout):
    content, options, first = PUBLIC[layout]
    read = events(write(content), **options)
    assert read[0] == first
    lines = content.splitlines()
    assert len(read) == len(lines) - (not any(character.isdigit() for character in str(lines[0])) and layout != "pairs")


@pytest.mark.parametrize("columns", [{"user": "who", "item": "What"}, {"user": "2", "item": "1"}])
def test_columns_name_what_is_not_usual(write, columns):
    path = write("what,who,stars\ntea,ana,4\n")
    assert events(path, columns=columns) == [("ana", "tea", None, 4.0, 0)]
    with pytest.raises(StreamRecError, match=r"'what', 'who', 'stars'.*--columns user=COLUMN,item=COLUMN"):
        events(path)


def test_a_role_can_be_left_out(write):
    assert events(write(CLEAN), columns={"timestamp": "", "rating": ""})[0] == ("007", "NA", "click", None, 0)


def test_several_files_in_different_formats_merge_by_time(write):
    first, second = write(TYPED[:2].write_ndjson()), write(TYPED[2:].write_csv(separator=";"))
    assert events(first, second) == EXPECTED


def test_a_key_that_first_appears_late_is_read(write, small_blocks):
    views = '{"user_id": 1, "item_id": 2, "type": "view"}\n' * 300
    assert events(write(views + '{"user_id": 1, "item_id": 3, "rating": 4}\n'))[-1] == ("1", "3", None, 4.0, 0)


def test_our_own_events_mean_what_they_mean_to_a_consumer(write):
    rules = EventRules(weights={"Add To Cart": 0.9}, hide_seconds={"view": 60})
    sent = [
        {"type": "VIEW", "dwell_seconds": 42},
        {"type": "pv", "dwell_seconds": 3},
        {"type": "addtocart"},
        {"type": "click", "weight": -2},
        {"rating": 4.5},
        {"type": "buy", "rating": 2},
    ]
    sent = [{"user_id": "u", "item_id": "i", "timestamp": 1600000000000 + n, **event} for n, event in enumerate(sent)]
    batch, _, _ = read_log([write(pl.DataFrame(sent).write_ndjson())], rules=rules).arrays()
    for index, event in enumerate(sent):
        read = [column[index] for column in batch[2:]]
        assert read == pytest.approx(rules.interpret(event, 2e9)[1:], nan_ok=True, rel=0, abs=1e-5)


def test_impressions_count_as_events_but_are_not_for_learning(write):
    log = read_log([write("user,item,event\nana,tea,Impression\nana,jam,click\n")])
    assert (log.events, log.arrays()[2]) == (2, ["jam"])


ids = st.text("ab01,;|\"'\\ é", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(
    st.lists(st.tuples(ids, ids), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, pairs, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [("user", "item", "rating"), *((*pair, 3) for pair in pairs)]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    assert [event[:2] for event in events(path)] == pairs


def test_quoted_line_breaks_survive_block_boundaries(write, small_blocks):
    rows = "".join(f'{n},{n},"one\ntwo, three\nfour"\n' for n in range(2000))
    assert [event[0] for event in events(write("user,item,note\n" + rows))] == [str(n) for n in range(2000)]


@pytest.mark.parametrize(
    ("path", "count", "scale", "item"),
    [
        ("ml-100k/u.data", 100_000, (1, 5), "242"),
        ("ml-1m/ratings.dat", 1_000_209, (1, 5), "1177"),
        ("movietweetings/ratings.dat", 100_000, (0, 10), "0104257"),
        ("deskdrop/users_interactions.csv.gz", 72_312, (0.5, 5), "-3499919498720038879"),
    ],
)
def test_real_logs(real_logs, path, count, scale, item):
    log = read_log([real_logs / path], rules=EventRules(weights={"follow": 0.6, "comment created": 0.8}))
    batch, _, item_ids = log.arrays()
    assert (len(batch.users), log.rejected, log.rating_scale) == (count, 0, scale)
    assert item in item_ids
    assert (batch.times[1:] >= batch.times[:-1]).all()


def test_a_file_of_orders_can_be_named_as_such(tmp_path):
    (tmp_path / "orders.csv").write_text("Order ID,Customer ID,SKU\n1,u,tent\n")
    (tmp_path / "views.csv").write_text("user,item,event\nu,tent,view\n")
    paths = [tmp_path / "orders.csv", tmp_path / "views.csv"]
    assert "each row taken for a click (see --type)" in read_log(paths).summary()[0]
    assert read_log(paths, LogOptions(event_type="purchase")).types == {"purchase": 1, "view": 1}

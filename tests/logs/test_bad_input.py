import contextlib
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log

HEADER = "user,item,type,rating,timestamp\n"
GOOD = "ana,tea,,4,1600000000\n" * 3
RULES = EventRules(rating_scale=(1, 5))
BAD = {
    "ana,tea,,4": "5 fields were expected, and it has 4",
    "ana,tea,,4,5,1600000000": "5 fields were expected, and it has 6",
    ",tea,,4,1600000000": "the user is missing",
    f"ana,{'x' * 257},,4,1600000000": "is over 256 characters long",
    "1.23457E+18,tea,,4,1600000000": "has lost digits",
    'ana,"tea,,4,1600000000': "a quote is not closed",
    "ana,tea,,four,1600000000": "rating 'four' is not a plain number",
    'ana,tea,,"1,234",1600000000': "rating '1,234' is not a plain number",
    "ana,tea,,inf,1600000000": "rating 'inf' is not from",
    "ana,tea,,214,1600000000": "rating '214' is outside the scale 1:5 (setting `rating_scale`)",
    "ana,tea,,NaN,1600000000": "the rating is missing",
    "ana,tea,rate,,1600000000": "the rating is missing",
    "ana,tea,poke,,1600000000": "type 'poke' has no weight",
    "ana,tea,,4,": "the timestamp is missing",
    "ana,tea,,4,noon\x1b[2J": "timestamp 'noon?[2J' is not a time",
    "ana,tea,,4,-5": "is before 1970",
}


@pytest.mark.parametrize("row", BAD, ids=BAD.values())
def test_a_bad_row_is_reported_with_its_line_and_cause(write, tmp_path, row):
    path = write(f"{HEADER}{GOOD}\n{row}\n{GOOD}")
    with pytest.raises(StreamRecError, match="--skip-bad-rows") as raised:
        read_log([path], rules=RULES)
    assert f"{path}, line 6: " in str(raised.value)
    assert BAD[row] in str(raised.value)

    log = read_log([path], LogOptions(bad_rows=tmp_path / "bad"), RULES)
    assert (log.events, log.rejected) == (6, 1)
    written = json.loads((tmp_path / "bad").read_text())
    assert (written["file"], written["line"], written["text"]) == (str(path), 6, row)
    assert BAD[row] in written["cause"]


@pytest.mark.parametrize("quote", ["", '"'])
def test_lines_are_counted_across_blocks(write, tmp_path, small_blocks, quote):
    rows = [f"{quote}ana{quote},tea,,{'x' if line % 700 == 0 else 4},1600000000\r\n" for line in range(2, 3000)]
    read_log([write(HEADER + "".join(rows))], LogOptions(bad_rows=tmp_path / "bad"))
    assert [json.loads(row)["line"] for row in (tmp_path / "bad").read_text().splitlines()] == [700, 1400, 2100, 2800]


@pytest.mark.parametrize(
    ("row", "cut_to"),
    [
        ("1::2::5::978300760\n", "1::2::5::97830076"),
        ("1::2::5::978300760\n", "1::2"),
        ("1,2,5,2021-01-29T07:01:02\n", "1,2,5,2021-01-29T07:01"),
        ('"1";"2";"5"\n', '"1";"2";"5'),
        ('"1"\t"2"\t"5"\n', '"1"\t"2'),
        ('{"user": 1, "item": 2}\n', '{"user": 1, "item": 2'),
    ],
)
def test_a_last_line_cut_short(write, row, cut_to):
    with pytest.raises(StreamRecError, match=r"line 5: .*cut short"):
        read_log([write(row * 4 + cut_to)])
    assert read_log([write(row * 4 + row.rstrip())]).events == 5


def test_stray_quotes_do_not_swallow_the_rows_between_them(write, tmp_path):
    path = write('user,item,note\na,1,"open\nb,2,plain\nc,3,12"\n')
    log = read_log([path], LogOptions(bad_rows=tmp_path / "bad"))
    assert (log.events, log.rejected) == (2, 1)


def test_a_bad_first_row_is_not_taken_for_a_title(write):
    with pytest.raises(StreamRecError, match="line 1: 4 fields were expected"):
        read_log([write("1,2\n" + "1,2,5,978300760\n" * 3)])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\nc,\xe9\n".encode("latin-1"), {}, "line 2: this is not utf-8 text.*--encoding"),
        ("a,b\n".encode("utf-16"), {}, "--encoding utf-16"),
        ("a,b\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        ("a,b\n", {"encoding": "hex"}, "'hex' is unknown"),
        (gzip.compress(b"a,b\n" * 100, mtime=0)[:-10], {}, "cut short"),
        (b"PAR1 and no more", {}, "damaged or cut short"),
        (b"PK\x03\x04", {}, "save it as CSV"),
        ('[{"user": 1, "item": 2}, {', {}, "not JSON, or is cut short"),
        ('{"user": {"id": 1}, "item": 2}', {}, "is a JSON object"),
        ("", {}, "No events"),
        (HEADER, {}, "No events"),
        ("user,item,ITEM\na,b,c\n", {}, "two columns for the item"),
        (HEADER + GOOD, {"columns": {"user": "who"}}, "no column 'who'"),
        (HEADER + GOOD, {"columns": {"price": "3"}}, "'price' is no role"),
        (HEADER + GOOD, {"columns": {"user": "1", "item": "1"}}, "one column two roles"),
        ("user,item,event\na,b,COMMENT CREATED\n", {}, "--weight 'comment created=WEIGHT'"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(write, content, options, message):
    with pytest.raises(StreamRecError, match=message):
        read_log([write(content)], LogOptions(**options))


def test_a_missing_file(tmp_path):
    with pytest.raises(StreamRecError, match=r"Cannot read .*nowhere: No such file"):
        read_log([tmp_path / "nowhere"])


def test_the_file_for_bad_rows_never_replaces_a_log(write):
    log, other = write(HEADER + GOOD), write(HEADER + GOOD)
    for target in (log, other):
        with pytest.raises(StreamRecError, match="would overwrite"):
            read_log([log], LogOptions(bad_rows=target))
        assert target.read_text() == HEADER + GOOD


fragments = st.sampled_from([*',;\t| "\\\n\n\r{}[]:\0é', "::", "user", "item", "title", "time", "1", "4,5", "1/2/2021"])


@given(st.sampled_from(["", HEADER, "1,2,3,4\n", '{"user": 1, "item": 2}\n']), st.lists(fragments, max_size=30))
def test_no_text_crashes_the_readers(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_text(start + "".join(rest), encoding="utf-8")
    options = LogOptions(bad_rows=path.with_name("noise-bad"))
    with contextlib.suppress(StreamRecError):
        log = read_log([path], options)
        assert len(log.arrays()[0].users) == log.events
    with contextlib.suppress(StreamRecError):
        assert all(item["item_id"] for item in read_catalog(path, options))

import json
import re
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from pydantic_core import to_json

from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.messages import decode
from stream_rec.errors import Rejected, StreamRecError
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.columns.times import TimeReader
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log


def seconds(*texts, day_first=None):
    return TimeReader(day_first).seconds(pl.Series(texts), pl.Series(range(1, len(texts) + 1)), "log").to_list()


def in_a_message(value):
    """Also checks that the time is the same once the service has written the event to the topic."""
    event = decode(json.dumps({"user_id": "u", "item_id": "i", "type": "click", "timestamp": value}).encode())
    first, again = (EventRules().interpret(each, 2e9)[3] for each in (event, decode(to_json(event))))
    assert first == again
    return first


SPELLINGS = {
    "2021-01-29T19:01:00Z": [
        "1611946860",
        "1611946860.0",
        "1611946860000",
        "1611946860000000",
        "1611946860000000000",
        "1.61194686e9",
        "2021-01-29T19:01:00Z",
        "2021-01-29 19:01:00 UTC",
        "2021-01-29T20:01:00+01:00",
        "2021-01-29 13:31:00-0530",
        "2021-01-29 19:01:00+00",
        "2021/1/29 19:01",
        "20210129190100",
        "20210129T190100Z",
        "29-01-2021 19:01",
        "29.01.2021 19:01:00",
        "29.01.21 19.01",
        "1/29/2021 7:01 PM",
        "1/29/21, 7:01:00\u202fp.m.",
        "29-Jan-21 19:01",
        "January 29th, 2021 at 7:01pm",
        "Fri, 29 Jan 2021 19:01:00 GMT",
        "Fri Jan 29 19:01:00 +0000 2021",
        "29/Jan/2021:19:01:00 +0000",
    ],
    "2021-01-29T00:00:00Z": ["2021-01-29", "20210129", "01 29, 2021", "29 January 2021", "1/29/2021 12:00 AM"],
    "2021-01-29T19:01:00.25Z": ["1611946860250", "1611946860,25", "2021-01-29 19:01:00.25", "2021-01-29 19:01:00,25"],
}


@pytest.mark.parametrize(("text", "meant"), [(text, meant) for meant, texts in SPELLINGS.items() for text in texts])
def test_spellings(text, meant):
    assert seconds(text) == [datetime.fromisoformat(meant).timestamp()]
    assert [in_a_message(text)] == seconds(text)
    if text.isdigit():
        assert [in_a_message(int(text))] == seconds(text)


def test_a_column_of_a_spreadsheets_days():
    assert seconds("44225.792361") == [1611946860]


@pytest.mark.parametrize("value", [20210130.0, "20210130.0", "1970-08-22 21:55:30 UTC"])
def test_seconds_that_look_like_a_date_stay_seconds(value):
    assert [in_a_message(value)] == seconds(str(value)) == [20210130]


def test_eight_digits_are_a_date_unless_the_columns_clock_began_at_zero():
    assert seconds("1611964800", "20210130", "2021-01-30", "20210130000000") == [1611964800] * 4
    assert seconds("5", "19999999", "20210130") == [5, 19999999, 20210130]


@pytest.mark.parametrize("order", [1, -1])
def test_each_file_has_its_own_format(write, order):
    files = ["1611964800", "20210130", "44226", "30/01/2021", "01/30/2021", "2021-01-30T00:00:00Z"]
    log = read_log([write(f"user,item,timestamp\na,b,{text}\n") for text in files[::order]])
    assert (log.events, log.time_range) == (6, (1611964800, 1611964800))


def test_one_files_order_of_day_and_month_says_nothing_of_anothers(write):
    with pytest.raises(StreamRecError, match=r"file-1, line 1: .* ambiguous"):
        read_log([write("a,b,3,30/01/2021\n"), write("a,b,3,01/02/2021\n")])


def test_typed_times_are_not_read_again_as_numbers(tmp_path):
    pl.DataFrame({"user": "a", "item": "b", "timestamp": datetime(1970, 1, 1, 12)}).write_parquet(tmp_path / "log")
    assert read_log([tmp_path / "log"]).time_range == (43_200, 43_200)
    pl.DataFrame({"item": "b", "expires_at": datetime(9999, 12, 31)}).write_parquet(tmp_path / "items")
    assert [item["expires_at"] for item in read_catalog(tmp_path / "items")] == [253_402_214_400]


def test_a_logs_digest_is_the_same_in_every_release(write):
    times = [text for texts in SPELLINGS.values() for text in texts if not re.match(r"0?1\W29|20210129\d*$", text)]
    times += ["9999-12-31", "2021-01-29T20:01:00.123456+01:00", "29/01/2021 19:01:33.654321"]
    assert read_log([write("".join(f"a;b;3;{text}\n" for text in times))]).digest == "edba8f517e912490"


@pytest.mark.parametrize(
    "text",
    ["soon", "2021-02-30", "13/13/2021", "2021-01-29 25:00", "1/29/2021 13:00 PM", "2021-01-29 10:00 EST", "19:01",
     "1.61195E+12", "inf", "nan", "1e30"],
)  # fmt: skip
def test_what_is_no_time_is_not_guessed(text):
    assert seconds(text) == [None]
    with pytest.raises(Rejected, match="timestamp: must be"):
        in_a_message(text)


def test_spellings_can_be_mixed():
    assert set(seconds("1611946860", "29-01-2021 19:01", "2021-01-29T19:01:00Z", "1611946860000")) == {1611946860}


def test_ambiguous_dates_name_the_line_and_the_flags():
    with pytest.raises(StreamRecError, match=r"line 2: in '01/02/2021'.*--day-first or --month-first"):
        seconds("01/01/2021", "01/02/2021")


def test_a_flag_or_another_date_settles_the_order():
    february, january = seconds("2021-02-01", "2021-01-02")
    assert seconds("01/02/2021", day_first=True) == [february]
    assert seconds("01/02/2021", day_first=False) == [january]
    assert seconds("01/02/2021", "13/02/2021")[0] == february
    assert seconds("01/02/2021", "02/13/2021")[0] == january
    assert seconds("02/13/2021", day_first=True) == [None]


@pytest.mark.parametrize("distinct_times", [1, 7, 100_000])
def test_a_log_longer_than_memory_is_sorted_with_ties_in_file_order(write, small_blocks, distinct_times):
    times = 1_600_000_000 + np.random.default_rng(0).integers(distinct_times, size=6000)
    log = read_log([write("".join(f"{row},x,3,{time}\n" for row, time in enumerate(times)))], LogOptions())
    frames = list(log.in_time_order())
    assert max(map(len, frames)) < 2000
    assert pl.concat(frames)["user"].cast(int).to_list() == np.argsort(times, kind="stable").tolist()


@pytest.mark.parametrize("text", ["user,item,Date,Time\na,b,29/01/2021,19:01\n", "a b 3 2021-01-29 19:01:00\n"])
def test_a_date_and_a_clock_in_two_columns(write, text):
    assert read_log([write(text)]).time_range == (1611946860, 1611946860)


def test_files_with_and_without_times_are_not_mixed(write):
    with pytest.raises(StreamRecError, match="Only a part of the log has times"):
        read_log([write("a,b,3,1600000000\n"), write("a,c,3\n")])


def test_rows_with_no_times_are_spaced_so_that_later_ones_are_more_recent(tmp_path):
    (tmp_path / "log.csv").write_text("user,item\na,x\nb,y\nc,z\n")
    times = read_log([tmp_path / "log.csv"]).arrays()[0].times
    assert (times - times[-1]).tolist() == [-10, -5, 0]
    assert times[-1] == pytest.approx(time.time(), abs=60)

"""`fit` on a live model keeps every event, and learns none twice."""

import json
import time
from contextlib import nullcontext
from itertools import islice

import pytest

from stream_rec.errors import Unavailable
from stream_rec.logs.reader import read_log
from stream_rec.retraining.fit import Retraining
from stream_rec.retraining.unread import unread_events
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import changed, consuming, free_port, run, send
from tests.pipeline.messages import click, erase, put_item, put_user, rating, sign_in
from tests.pipeline.stored import contents, history, read_attributes, stored_user


def stream(count):
    return [value for _, value in islice(messages(0, careless=False), count)]


def write_log(path, values, shift=0.0):
    events = [json.loads(value) for value in values]
    path.write_text(
        "\n".join(
            json.dumps({"type": None, "rating": None} | event | {"timestamp": event["timestamp"] + shift})
            for event in events
        )
    )
    return path


def fit(settings, *arguments):
    result = run("fit", *arguments, "--epochs", 2, "--json", settings=settings)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("live_from", "shift"), [(0, 0), (0, -0.4), (3_000, 0), (6_000, 0)], ids=["same", "other clock", "overlap", "apart"]
)
def test_events_since_the_export_are_kept_and_those_in_it_count_once(stack, tmp_path, live_from, shift):
    values = stream(9_000)
    send(stack, values[live_from:8_000])
    assert fit(stack, write_log(tmp_path / "log.jsonl", values[:6_000], shift), "--overwrite")["events"] == 8_000
    send(stack, values[8_000:])
    audit(stack, values)


@pytest.mark.parametrize("shift", [0, -0.4])
def test_rows_that_still_wait_on_the_topic_are_left_to_the_consumers(settings, tmp_path, shift):
    values = stream(3_000)
    with consuming(settings):
        send(settings, values[1_000:1_500])
    ends = send(settings, values[1_500:], wait=False)
    assert fit(settings, write_log(tmp_path / "log.jsonl", values[:2_500], shift), "--overwrite")["events"] == 1_500
    with consuming(settings):
        Store(settings).wait_for(ends, 180)
    audit(settings, values)


def test_a_topic_that_cannot_be_read_stops_the_fit(stack, tmp_path):
    values = stream(200)
    send(stack, values[:100])
    before, log = contents(stack), write_log(tmp_path / "log.jsonl", values)
    result = run("fit", log, "--overwrite", settings=changed(stack, kafka=f"127.0.0.1:{free_port()}"))
    assert result.returncode == 1
    assert "also wait on the topic" in result.stderr.splitlines()[-1]
    assert contents(stack) == before


@pytest.mark.parametrize(("consumed", "refused"), [(False, False), (True, True)])
def test_with_no_broker_named_only_a_model_that_no_consumer_has_fed_is_fitted(settings, consumed, refused):
    # The default address is swapped for a port of our own, and still counts as not named.
    unnamed = settings.model_copy(update={"kafka": f"127.0.0.1:{free_port()}"})
    unnamed.model_fields_set.remove("kafka")
    offsets = {(settings.topics[0], 0): 5} if consumed else {}
    with pytest.raises(Unavailable, match="also wait on the topic") if refused else nullcontext():
        assert list(unread_events(unnamed, settings, offsets, ())) == []


@pytest.mark.parametrize(
    "text", ["user,item,rating\nana,tent,1\n", "user,item,rating,timestamp\nana,tent,1,1700000009\n"]
)
def test_a_rating_in_the_log_is_not_taken_for_a_stored_event_of_another_kind(stack, tmp_path, text):
    send(stack, [click("ana", "tent", timestamp=1_700_000_000)])
    (tmp_path / "log.csv").write_text(text)
    fit(stack, tmp_path / "log.csv", "--overwrite")
    assert stored_user(stack, "ana")[1].history[["count", "rating"]].tolist() == [(2, 1)]


def test_a_fit_remembers_which_partition_a_user_came_from(stack):
    send(stack, [click("ana", "tent")])
    before = stored_user(stack, "ana")[1].row["partition_id"]
    fit(stack, "--set", "factors=40")
    assert stored_user(stack, "ana")[1].row["partition_id"] == before != 0


def test_with_no_log_it_trains_on_what_is_stored(stack):
    values = stream(8_000)
    send(stack, values)
    result = fit(stack, "--set", "factors=4")
    assert (result["events"], len(result["loss_by_epoch"]), Store(stack).manifest().settings.factors) == (8_000, 2, 4)
    audit(stack, values)


def test_with_no_log_and_no_events_it_says_so(settings):
    result = run("fit", settings=settings)
    assert (result.returncode, "no events to train on" in result.stderr, Store(settings).manifest()) == (1, True, None)


def test_what_happens_during_the_training_is_kept(stack):
    values, store = stream(3_000), Store(stack)
    send(stack, [*values[:2_000], click("cookie", "a"), click("gone", "a")])
    retraining = Retraining(store, store.manifest(), None)
    fitted = retraining.train(2)
    send(stack, [*values[2_000:], sign_in("ana", "cookie"), erase("gone"), put_item("new", title="New")])
    retraining.install(fitted)
    assert [history(stack, user) for user in ("ana", "cookie", "gone")] == [{"a": 1}, None, None]
    item_cache, _ = stored_user(stack, "ana")
    assert (item_cache.catalog[item_cache.items.index("new")].title, item_cache.model.items["events"].sum()) == (
        "New",
        3_002,
    )
    assert sum(sum(history(stack, f"user-{number}").values()) for number in range(5)) == sum(
        json.loads(value)["user_id"] in {f"user-{number}" for number in range(5)} for value in values
    )


def test_settings_that_change_during_the_training_are_not_undone(settings):
    store = Store(settings)
    with consuming(settings):
        send(settings, stream(100))
    retraining = Retraining(store, store.manifest(), None)
    fitted = retraining.train(1)
    with consuming(changed(settings, weights={"share": 0.9})), pytest.raises(Unavailable, match="Try again"):
        retraining.install(fitted)
    assert store.manifest().settings.weights == {"share": 0.9}


def test_a_log_obeys_sign_ins_and_erasures_and_all_else_stays(stack, tmp_path):
    then, store = time.time() - 100, Store(stack)
    send(
        stack,
        [
            put_item("tent", title="Tent"),
            {"command": "delete_item", "id": "banned"},
            put_user("described", city="Oslo"),
        ],
    )
    send(stack, [click("shared", "early", timestamp=then), sign_in("ben", "shared"), sign_in("ana", "cookie")])
    send(stack, [sign_in("erased", "their-cookie"), rating("described", "tent", 4, event_id=1)])
    send(stack, [erase("erased")])
    send(stack, [click("erased", "after")])
    rows = [
        f"{user},{item},{then - 10}"
        for user, item in [("cookie", "a"), ("erased", "a"), ("their-cookie", "a"), ("new", "banned")]
    ]
    (log := tmp_path / "log.csv").write_text("\n".join(["user,item,timestamp", *rows, ""]))
    retraining = Retraining(store, store.manifest(), read_log([log]))
    retraining.install(retraining.train(1))

    assert "0 events sent" in run("replay", log, settings=stack).stdout
    send(stack, [rating("described", "tent", 4, event_id=1), sign_in("cy", "shared", timestamp=then + 1)])
    expected = {"ana": {"a": 1}, "cookie": None, "erased": {"after": 1}, "their-cookie": None, "described": {"tent": 1}}
    expected |= {"ben": {}, "cy": {"early": 1}}
    assert {user: history(stack, user) for user in expected} == expected
    item_cache, _ = stored_user(stack, "ana")
    assert item_cache.catalog[item_cache.items.index("tent")].title == "Tent"
    assert item_cache.items.index("banned") is None
    assert read_attributes(item_cache, "described") == {"city": "Oslo"}
    assert read_figures(store).items == 4

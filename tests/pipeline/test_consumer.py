"""Messages through a real broker and consumer into a real Redis."""

import json
import math
import re
import subprocess
import time
from contextlib import closing
from itertools import islice

import httpx
import numpy as np
import pytest
from confluent_kafka import Consumer, TopicPartition

from consumers.dead_letters.queue import DeadLetterQueue
from stream_rec.contracts.list_ids import ServedList, make_list_id
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.monitoring.status import StatusReader
from stream_rec.store.commit import feed
from stream_rec.store.connection import Store
from stream_rec.store.figures.rejects import recent_rejects
from stream_rec.store.figures.totals import read_figures
from tests.faults.audit import audit
from tests.faults.traffic import messages
from tests.harness import changed, consuming, eventually, free_port, run, running, send
from tests.pipeline.messages import click, rating
from tests.pipeline.stored import contents, empty_redis, history, stored_bytes, stored_user


def figures(settings):
    return read_figures(Store(settings))


def letters(settings):
    with closing(DeadLetterQueue(settings)) as box:
        return list(box.read())


def test_a_good_event_then_a_broken_one_then_a_restart(servers):
    settings = servers.new_model(partitions=1)
    with consuming(settings):
        send(settings, [click("u", "i"), b"{"])
    assert figures(settings)[:2] == (1, 1)
    assert Store(settings).offsets() == {(settings.topics[0], 0): 2}
    with consuming(settings):
        send(settings, [click("u", "after")])  # Learned only after anything that was read again.
    assert figures(settings)[:2] == (2, 1)
    (letter,) = letters(settings)
    assert (letter.partition, letter.offset, letter.value) == (0, 1, "{")
    assert "Invalid JSON" in letter.cause
    assert recent_rejects(Store(settings))[0]["cause"] == letter.cause


def test_ratings_off_the_scale_are_rejected_and_the_state_stays_finite(stack):
    send(stack, [rating(user, "i", value) for user, value in enumerate([1] * 50 + [214, 660] + [1] * 50)])
    assert figures(stack)[:2] == (100, 2)
    assert sorted(letter.cause.split()[1] for letter in letters(stack)) == ["214", "660"]
    item_cache, user = stored_user(stack, "0")
    assert scoring.predict(item_cache.model, user.row, [0])[0] == pytest.approx(1, abs=0.1)


def test_no_message_stops_its_partition(servers):
    settings = servers.new_model(partitions=1)
    # The middle three would be valid events if they were joined into one array.
    bad = [
        b"",
        b"\xff\xfe",
        b'{"user_id":1,"item_id":1,"type":"click"},{"user_id":2',
        b'"item_id":2',
        b'"type":"click"}',
    ]
    bad += [
        b"\x01" * 900_000,
        b"[" * 60_000,
        b'{"user_id":"\\ud800","item_id":1,"type":"click"}',
        b'{"command":"drop"}',
    ]
    with consuming(settings):
        send(settings, [*bad, click("u", "i")])
    assert figures(settings)[:2] == (1, len(bad))
    assert [letter.value.encode(errors="surrogateescape") for letter in letters(settings)] == [b[:65_536] for b in bad]


def test_the_consumer_learns_what_the_learner_alone_learns(servers):
    settings = servers.new_model(partitions=1, batch_size=97, cached_users=50, rolling_window=300)
    events = [json.loads(value) for _, value in islice(messages(0, careless=False), 2_000)]
    with consuming(settings):
        send(settings, events)
    item_cache, _ = stored_user(settings, "user-0")
    users = {name: number for number, name in enumerate(dict.fromkeys(event["user_id"] for event in events))}
    rows = [
        (
            users[each["user_id"]],
            item_cache.items.index(each["item_id"]),
            each.get("rating", math.nan),
            1.0 if "rating" in each else 0.3,
            each["timestamp"],
            math.inf,
            0,
        )
        for each in events
    ]
    batch = EventBatch(*map(np.array, zip(*rows, strict=True)))
    alone = Model(item_cache.manifest.settings, settings.rating_scale)
    alone.reserve(0, len(item_cache.items))
    rows_of_items = np.arange(len(item_cache.items), dtype=np.int32)
    alone.item_table.restart(rows_of_items, item_cache.items.table.keys[rows_of_items])
    errors = (alone.learn(batch).predicted - batch.ratings)[~np.isnan(batch.ratings)][-300:]
    assert figures(settings).rolling_rmse == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
    assert figures(settings).rolling_mae == pytest.approx(np.mean(np.abs(errors)), abs=1e-5)
    np.testing.assert_allclose(item_cache.model.items["factors"], alone.items["factors"], atol=1e-5)


def test_an_event_id_counts_once_across_a_crash(settings):
    with running("consume", settings=settings) as consumer:
        send(settings, [click("u", "thrice", event_id=number) for number in range(3)])
        send(settings, [click("u", "once", event_id="7f3a")] * 2)
        consumer.kill()
    with consuming(settings):
        send(settings, [click("u", "once", event_id="7f3a"), click("other", "once", event_id="7f3a")])
    assert history(settings, "u") == {"thrice": 3, "once": 1}
    assert history(settings, "other") == {"once": 1}
    assert figures(settings).events_skipped == 2


def test_the_lines_of_an_order_may_share_its_id(stack):
    order = [click("u", item, type="purchase", event_id="order-1") for item in ("tea", "pot")]
    send(stack, [*order, *order])
    send(stack, [*order, click("u", "tea", event_id="order-1")])
    assert history(stack, "u") == {"tea": 2, "pot": 1}


@pytest.mark.parametrize("flood", ["impression", "view", "scroll"])
def test_a_flood_of_one_type_does_not_push_out_the_ids_of_another(settings, flood):
    purchase = click("u", "tea", type="purchase", event_id="order-1")
    with consuming(changed(settings, event_id_count=100, weights={"scroll": 0.1})):
        send(settings, [purchase])
        send(settings, [click("other", "i", type=flood, event_id=number) for number in range(500)])
        send(settings, [purchase])
    assert history(settings, "u") == {"tea": 1}
    assert len(contents(settings)[f"event_ids:{flood}"]) == 7  # The share of one shard.


def test_a_restart_keeps_the_entries_of_a_table_that_it_does_not_name(settings):
    for given in (
        {"weights": {"share": 0.9, "Save": 0.1}, "hide_seconds": {"view": 5}},
        {"weights": {"save": 0.5}, "hide_seconds": {"click": 7}},
    ):
        with consuming(changed(settings, **given)):
            pass
    stored = Store(settings).manifest().settings
    assert [stored.event_type(name).weight for name in ("share", "save")] == [0.9, 0.5]
    assert stored.hide_seconds == {"view": 5, "click": 7}


def test_an_event_id_is_forgotten_after_its_window(settings):
    with consuming(changed(settings, event_id_seconds=0.05)):
        send(settings, [click("u", "i", event_id="a")])
        time.sleep(0.1)
        send(settings, [click("u", "i", event_id="a")])
        eventually(lambda: "event_ids:click" not in contents(settings))
    assert history(settings, "u") == {"i": 2}


def test_replayed_rows_are_learned_once_and_identical_rows_all_count(stack):
    rows = [click("u", "i", replay=["log", place]) for place in range(5)]
    send(stack, rows[:3])
    send(stack, rows)
    assert history(stack, "u") == {"i": 5}


def test_a_late_rating_does_not_replace_a_newer_one(stack):
    send(stack, [rating("u", "i", 5, timestamp=200)])
    send(stack, [rating("u", "i", 1, timestamp=100)])
    assert stored_user(stack, "u")[1].history["rating"].tolist() == [5]


def test_a_long_history_is_bounded_and_survives_the_cache(settings):
    with consuming(changed(settings, history_length=200, cached_users=1, batch_size=50)):
        send(settings, [click("u", item, timestamp=1e9 + item) for item in range(1_000)])
    kept = history(settings, "u")
    assert len(kept) <= 250
    assert kept.keys() >= {str(item) for item in range(800, 1_000)}


def test_redis_memory_levels_off(settings, monkeypatch):
    monkeypatch.setattr(feed, "_SHORTEST", 500)  # Or the feeds would still be filling.
    chance, store, sizes = np.random.default_rng(0), Store(settings), []
    with consuming(changed(settings, batch_size=500)):
        for _ in range(4):
            pairs = chance.integers(100, size=(25_000, 2)).tolist()
            send(settings, [rating(user, item, 3) for user, item in pairs])
            sizes.append(stored_bytes(store, contents(settings)))
    assert sizes[3] < sizes[1] * 1.1
    lengths = store.on_each(lambda keys: [("XLEN", key) for key in keys.feed.values()])
    assert max(users for users, _ in lengths) <= 8
    assert max(items for _, items in lengths) <= 40


def test_impressions_train_nothing_and_tally_by_variant(stack):
    list_id = make_list_id(Store(stack).manifest().list_keys[0], ServedList("test", "b-2", time.time()))
    shown = [click("u", item, type="impression", list_id=list_id) for item in "wxyz"]
    forged = click("u", "x", list_id=list_id.replace("b-2", "forged"))
    send(stack, [*shown, click("u", "x", list_id=list_id), click("u", "x", type="buy", list_id=list_id), forged])
    assert history(stack, "u") == {"x": 3}
    with closing(StatusReader(stack, Store(stack))) as reader:
        status = reader.read()
    assert (status["items"], status["lag"], list(status["variants"])) == (1, 0, ["b-2"])
    # Wilson's 95% interval for one success in four.
    expected = {"rate": 0.25, "low": 0.0456, "high": 0.6994}
    assert status["variants"]["b-2"]["click_through"] == pytest.approx(expected, abs=1e-4)


def test_models_share_a_redis_and_a_consumer_reads_several_topics(servers, stack):
    first, second = servers.new_model(), servers.new_model()
    both = changed(first, topics=first.topics + second.topics)
    with consuming(both):
        send(both, [click("u", "one")])
        send(changed(both, topics=second.topics), [click("u", "two")])
    assert (history(both, "u"), figures(stack).events_learned) == ({"one": 1, "two": 1}, 0)


def test_the_kip_848_group_protocol(settings):
    values = [value for _, value in islice(messages(0), 500)]
    with consuming(changed(settings, kafka_options={"group.protocol": "consumer"})):
        send(settings, values)
    audit(settings, values)


def test_a_process_serves_metrics_and_stops_cleanly_on_sigterm(settings):
    with running("consume", settings=settings, stderr=subprocess.PIPE) as consumer:
        url = re.search(r"http://127\.0\.0\.1:\d+/metrics", consumer.stderr.readline())[0]
        ends = send(settings, [rating("u", "i", 4), click("u", "i", type="Buy"), click("u", "i", type="<b>")])
        page = eventually(lambda: "commit_seconds_count 2.0" in (text := httpx.get(url).text) and text)
    assert consumer.returncode == 0
    for labels in ('"learned",type="rating"', '"learned",type="purchase"', '"rejected",type="invalid"'):
        assert f"stream_rec_events_total{{outcome={labels}}} 1.0" in page
    assert f"stream_rec_rolling_rmse {figures(settings).rolling_rmse}" in page
    with closing(Consumer({"bootstrap.servers": settings.kafka, "group.id": settings.group})) as lag_tool:
        assert [found.offset for found in lag_tool.committed([TopicPartition(*each) for each in ends], 10)] == [3]


def test_dead_letters_are_listed_and_learned_once_after_the_settings_are_mended(settings):
    with consuming(settings):
        send(settings, [rating("u", "a", 9, timestamp=100), click("u", "b", type="wink"), b"\x1b{"])
    listing = run("dead-letters", settings=settings).stdout
    assert (listing.count("\n"), "outside the scale" in listing, "\x1b" in listing) == (3, True, False)

    with consuming(changed(settings, rating_scale="0:10")):
        pass
    for _ in range(2):
        assert "Sent 1 again. The settings still refuse 1" in run("dead-letters", "--resend", settings=settings).stderr
    with consuming(settings):
        send(settings, [click("u", "last")])
        assert history(settings, "u") == {"a": 1, "last": 1}
        # A rebuild meets the original, now valid, and both copies.
        empty_redis(settings)
        send(settings, [click("u", "last")])
    assert history(settings, "u") == {"a": 1, "last": 2}


@pytest.mark.parametrize("setting", ["factors=7", "step=sgd"])
def test_other_dimensions_stop_a_consumer(stack, setting):
    result = run("consume", "--set", setting, settings=stack)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"The stored model has {setting.partition('=')[0]}" in result.stderr


def test_another_format_stops_a_consumer(settings):
    with Store(settings).client() as client:
        client.set(Store(settings).format_key, '{"format": 99}')
    assert "has format 99" in run("consume", settings=settings).stderr


@pytest.mark.parametrize("server", ["kafka", "redis"])
def test_a_server_that_is_away_gives_one_line(settings, server):
    address = f"127.0.0.1:{free_port()}"
    result = run("consume", f"--{server}", address, settings=settings)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"at {address}" in result.stderr
    assert f"--{server}" in result.stderr

import gzip
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ctypes import c_int, c_int16, c_size_t

import numpy as np
import polars as pl
import pytest
from confluent_kafka import KafkaError

from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.kafka.murmur2 import murmur2
from stream_rec.kafka.topics import Topics
from stream_rec.local.broker import Broker
from stream_rec.logs.options import LogOptions
from stream_rec.logs.reader import read_log
from stream_rec.logs.replay.events import Pace, Replayed, replay_log
from stream_rec.model import scoring
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.items.cache import ItemCache
from stream_rec.writing.bulk import partitions_for
from tests.harness import changed, consuming, eventually, free_port, run, running, send
from tests.pipeline.stored import read_user


def ratings(start, stop):
    """Out of time order, with ties."""
    return "".join(f"u{n % 37},i{n},{n % 5 + 1},{1_600_000_000 + n * 7919 % 500}\n" for n in range(start, stop))


def on_topic(settings):
    with closing(Topics(settings)) as topics:
        return list(topics.read(dict.fromkeys(topics.partitions(settings.topics[0]), 0)))


def values(settings):
    return sorted((json.loads(message.value()) for message in on_topic(settings)), key=lambda event: event["replay"])


def counts(settings):
    with closing(Store(settings)) as store:
        figures = read_figures(store)
    return figures.events_learned, figures.events_rejected, figures.items


@pytest.fixture
def own_broker():
    with closing(Broker()) as broker:
        yield broker


def test_messages_are_keyed_by_user_and_placed_in_time_order(settings, write):
    log = read_log([write('user,item,rating,time\n"a""\\",007,4.5,1600000002500\né,NA,1,1600000001000\n')])
    assert replay_log(log, settings) == Replayed(sent=2)
    assert values(settings) == [
        {"user_id": "é", "item_id": "NA", "rating": 1, "timestamp": 1600000001, "replay": [log.digest, 0]},
        {"user_id": 'a"\\', "item_id": "007", "rating": 4.5, "timestamp": 1600000002.5, "replay": [log.digest, 1]},
    ]
    assert {message.key().decode() for message in on_topic(settings)} == {"é", 'a"\\'}


def test_a_log_without_times_says_so(settings, write):
    log = read_log([write("ana,tea\n")])
    replay_log(log, settings)
    now = pytest.approx(time.time(), abs=300)
    expected = {"user_id": "ana", "item_id": "tea", "type": "click", "timestamp": now, "undated": True}
    assert values(settings) == [expected | {"replay": [log.digest, 0]}]
    with pytest.raises(StreamRecError, match="--speed needs a log with times"):
        replay_log(log, settings, Pace(speed=2))


def test_keys_go_where_a_java_producer_sends_them(servers):
    settings = servers.new_model(partitions=7)
    send(settings, [{"user_id": "é" * (n % 3) + "x" * (n % 11) + str(n)} for n in range(300)], wait=False)
    messages = on_topic(settings)
    keys = pl.Series([message.key().decode() for message in messages])
    assert partitions_for(keys, 7).to_list() == [message.partition() for message in messages]
    assert murmur2(keys[5:6])[0] == murmur2(keys)[5]


def test_the_digest_is_the_same_in_every_release_and_differs_by_mapping(write, small_blocks):
    path = write(ratings(0, 2000))
    assert read_log([path]).digest == "dcb68659f726861c"
    assert read_log([path], LogOptions(columns={"user": "2", "item": "1"})).digest != read_log([path]).digest


def test_twice_by_mistake_and_before_any_consumer_runs(settings, write, small_blocks):
    text = ratings(0, 1500) + ratings(0, 100)  # Equal rows are real repeats.
    for content in (text, gzip.compress(text.encode())):
        assert replay_log(read_log([write(content)]), settings) == Replayed(sent=1600)
    with consuming(settings):
        replay_log(read_log([write(text)]), settings, wait=True)
        assert replay_log(read_log([write(text)]), settings, wait=True) == Replayed(already_learned=1600)
    assert counts(settings) == (1600, 0, 1500)


def test_killed_and_run_again(stack, write):
    path = write(ratings(0, 5000))
    with running("replay", path, "--rate", 100, settings=stack, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: counts(stack)[0])
        process.kill()
    result = replay_log(read_log([path]), stack, wait=True)
    assert 0 < result.already_learned < 5000
    assert counts(stack) == (5000, 0, 5000)


def test_stopped_then_run_again_on_more_partitions(servers, kafka, write):
    settings, log, stop = servers.new_model(partitions=2), read_log([write(ratings(0, 3000))]), threading.Event()
    with consuming(settings), ThreadPoolExecutor() as pool:
        replaying = pool.submit(replay_log, log, settings, Pace(rate=100), stop=stop)
        eventually(lambda: counts(settings)[0])
        stop.set()
        assert replaying.result().sent < 3000
    kafka.add_partitions(settings.topics[0], total=5)
    with consuming(settings):
        replay_log(log, settings, wait=True)
    assert counts(settings) == (3000, 0, 3000)


def test_mended_and_appended_rows_are_all_that_a_rerun_sends(stack, write, tmp_path, small_blocks):
    spoiled = ratings(0, 700) + "u1,i700,five,1600000000\n" + ratings(701, 1000) + "u1,i1000,5,160"
    first = read_log([write(spoiled)], LogOptions(bad_rows=tmp_path / "bad"))
    assert replay_log(first, stack, wait=True) == Replayed(sent=999)
    assert replay_log(read_log([write(ratings(0, 1200))]), stack, wait=True) == Replayed(201, already_learned=999)
    assert counts(stack) == (1200, 0, 1200)


def test_rows_that_fit_has_learned_are_not_sent(settings, write):
    fitted = run("fit", write(ratings(0, 500)), "--epochs", 1, settings=settings)
    assert fitted.returncode == 0, fitted.stderr
    assert replay_log(read_log([write(ratings(0, 600))]), settings) == Replayed(100, already_learned=500)


def test_a_log_that_would_be_partly_learned_twice_is_refused(stack, write):
    replay_log(read_log([write(ratings(0, 500))]), stack, wait=True)
    later = read_log([write(ratings(300, 800))])
    with pytest.raises(StreamRecError, match="--allow-overlap"):
        replay_log(later, stack, wait=True)
    assert len(on_topic(stack)) == 500
    assert replay_log(later, stack, wait=True, allow_overlap=True) == Replayed(sent=500)


def test_a_backfill_leaves_recent_interests_and_trending_alone(stack, write):
    def live_top():
        with closing(Store(stack)) as store:
            item_cache = ItemCache(store)
            item_cache.refresh()
            ana = read_user(item_cache, "ana")
        scores = scoring.score(item_cache.model, scoring.query(item_cache.model, ana, now=0.0))
        met = np.isin(np.arange(len(scores)), ana.history["item"])
        lists = scoring.trending(item_cache.model), np.where(met, -np.inf, scores)
        return [
            {item_cache.items.id(item)[:3] for item in np.argsort(-values[: len(item_cache.items)])[:5]}
            for values in lists
        ]

    random = np.random.default_rng(0)
    clicks = [{"user_id": f"u{n % 50}", "item_id": f"new{random.integers(20)}", "type": "click"} for n in range(1000)]
    send(stack, clicks + [{"user_id": "ana", "item_id": f"new{n}", "type": "click"} for n in range(5)])
    assert live_top() == [{"new"}, {"new"}]
    users = ["ana" if n % 1000 == 0 else f"u{n % 200}" for n in range(10_000)]
    old = "".join(f"{user},old{random.integers(20)},5,{1_500_000_000 + n}\n" for n, user in enumerate(users))
    replay_log(read_log([write(old)]), stack, wait=True)
    assert counts(stack)[0] == 11_005
    assert live_top() == [{"new"}, {"new"}]


@pytest.mark.parametrize("pace", [Pace(rate=200), Pace(speed=1000)])
def test_no_event_leaves_before_its_time(settings, write, pace):
    log = read_log([write("".join(f"ana,i{n},3,{1_600_000_000 + 5 * n}\n" for n in range(100)))])
    started = time.time()
    replay_log(log, settings, pace)
    left = np.array([message.timestamp()[1] / 1000 for message in on_topic(settings)])
    assert (left + 0.002 >= started + np.arange(100) / 200).all()


def test_the_embedded_broker_drops_nothing_while_the_consumer_is_away(settings, own_broker, write, monkeypatch):
    settings = changed(settings, kafka=own_broker.address)
    own_broker.create_topic(settings.topics[0], 1)
    ids = [f"{n:0256}" for n in range(200)]  # So long that the log is half as much again as the broker keeps.
    uncompressed = changed(settings, kafka_options={"compression.type": "none"})
    log = read_log([write("".join(f"{ids[n % 199]},{ids[n % 200]}\n" for n in range(9000)))])
    with monkeypatch.context() as patch:
        patch.setattr("stream_rec.writing.bulk.CONSUMER_PATIENCE_SECONDS", 0.3)
        for _ in range(3):
            with pytest.raises(Unavailable, match="No consumer"):
                replay_log(log, uncompressed)
    with consuming(settings):
        replay_log(log, uncompressed, wait=True)
    assert counts(settings) == (9000, 0, 200)


def test_a_refused_batch_leaves_no_gap(settings, own_broker, write):
    settings = changed(settings, kafka=own_broker.address, kafka_options={"batch.num.messages": 100})
    own_broker.create_topic(settings.topics[0], 1)
    produce_request, errors = c_int16(0), (c_int * 3)(0, 0, KafkaError.INVALID_RECORD)
    own_broker.control("push_request_errors_array", produce_request, c_size_t(3), errors)
    log = read_log([write(ratings(0, 3000))])
    with pytest.raises(Unavailable, match="did not take a message"):
        replay_log(log, settings)
    places = [event["replay"][1] for event in values(settings)]
    assert places == list(range(len(places)))
    assert 0 < len(places) < 3000


def test_a_full_queue_in_the_client_does_not_stop_a_replay(stack, write):
    # The default queue of 100,000 fills in the same way whenever the broker is slower than we are.
    settings = changed(stack, kafka_options={"queue.buffering.max.messages": 10})
    replay_log(read_log([write(ratings(0, 3000))]), settings, wait=True)
    assert counts(settings)[:2] == (3000, 0)


def test_a_broker_that_goes_away(settings, own_broker, write, monkeypatch):
    monkeypatch.setattr("stream_rec.writing.bulk.BROKER_PATIENCE_SECONDS", 0.5)
    settings = changed(settings, kafka=own_broker.address)
    log = read_log([write(ratings(0, 50))])
    with pytest.raises(Unavailable, match=own_broker.address):
        replay_log(log, settings, Pace(rate=100), on_progress=lambda _: own_broker.control("broker_set_down", 1))


@pytest.mark.parametrize(
    ("content", "setting"),
    [("a,b,0\na,c,10\n", "`rating_scale`"), ("user,item,type\na,b,view\na,c,poke\n", "`weights`")],
)
def test_a_log_that_does_not_fit_the_model_sends_nothing(stack, write, content, setting):
    result = run("replay", write(content), settings=stack)
    assert result.returncode == 1
    assert setting in result.stderr
    assert on_topic(stack) == []


def test_weights_for_one_replay(stack, write):
    path = write("user,item,type\na,b,VIEW\na,c,COMMENT CREATED\na,d,LIKE\n")
    result = run("replay", path, "--wait", "--weight", "comment created=0.8", "--weight", "view=0.1", settings=stack)
    assert result.stdout == "3 events sent, 0 already learned, 0 bad rows skipped\n"
    sent = [(event["type"], event["weight"]) for event in values(stack)]
    assert sent == [("VIEW", 0.1), ("click", 0.8), ("LIKE", 0.8)]
    assert counts(stack) == (3, 0, 3)


def test_standard_input_into_a_local_stack(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running("replay", "-", "--data-dir", tmp_path / "data", **pipes) as process:
        output, messages = process.communicate(ratings(0, 30_000), timeout=300)
    assert output.startswith("30,000 events sent")
    assert "standard input: separated by commas" in messages
    assert json.loads(run("status", "--json", "--data-dir", tmp_path / "data").stdout)["events_learned"] == 30_000


@pytest.mark.parametrize("server", ["kafka", "redis"])
def test_a_server_that_cannot_be_reached_is_named_in_one_line(settings, write, server):
    address = f"127.0.0.1:{free_port()}"
    result = run("replay", write("a,b\n"), f"--{server}", address, settings=settings)
    assert result.returncode == 1
    assert [address in line for line in result.stderr.splitlines()] == [True]


def test_a_terminal_shows_a_progress_bar(settings, write, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "300/300" in run("replay", write(ratings(0, 300)), settings=settings).stderr


def test_catalog_command(stack, write):
    result = run("catalog", write("id,title,genres,expires\n01,Tea,Hot|Green,9999-12-31\n"), "--wait", settings=stack)
    assert result.stdout == "1 items sent\n"
    with closing(Store(stack)) as store:
        item_cache = ItemCache(store)
        item_cache.refresh()
    entry = item_cache.catalog[item_cache.items.index("01")]
    assert (entry.title, list(entry.categories)) == ("Tea", ["Hot", "Green"])
    assert entry.expires_at > time.time()

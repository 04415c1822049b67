"""Services come and go, and so do the servers behind them."""

import json
import math
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.local.redis_server import RedisServer
from stream_rec.model.batch import EventBatch
from stream_rec.model.model import Model
from stream_rec.store.connection import Store
from tests.harness import changed, consuming, eventually, free_port, own_broker, run
from tests.pipeline.stored import store_model
from tests.service.serving import TEAS, fill_shop, is_ready, serving, serving_process

CLICK = {"user_id": "ana", "item_id": "x", "type": "click"}
READS = [
    "recommendations?user_id=ana",
    "predict?user_id=ana&item_id=x",
    "trending",
    "similar-users?user_id=ana",
    "status",
]


@pytest.fixture
def private(servers, tmp_path):
    """Servers whose broker a test may break."""
    with own_broker(tmp_path, servers.redis) as own:
        yield own


@pytest.fixture
def own_redis(tmp_path):
    with closing(RedisServer(tmp_path)) as redis:
        yield redis


def test_a_service_that_followed_and_one_that_just_started_agree(shop, shop_settings, monkeypatch):
    monkeypatch.setattr("stream_rec.query.live.nearest_users.SHORTLIST", 20)  # So that the index decides who is scored.
    for item in TEAS[:5]:
        shop.act("ana", "purchase", item)
        shop.get("similar-users", user_id="ana")
    questions = [
        *(("recommendations", {"user_id": "ana", "strategy": name}) for name in ("ranking", "rating", "neighbours")),
        ("similar-items", {"item_id": TEAS[0]}),
        ("similar-users", {"user_id": "ana"}),
        ("trending", {}),
    ]
    with serving(shop_settings) as other:
        for route, asked in questions:
            assert other.get(route, **asked) | {"list_id": ""} == shop.get(route, **asked) | {"list_id": ""}
        for _ in range(10):
            shop.act("bo", "click", first := other.ids(user_id="bo")[0])
            assert first not in other.ids(user_id="bo", n=100)


def test_requests_at_once_each_get_their_own_answer(shop):
    users = [f"{kind}-fan-{number}" for number in range(50) for kind in ("tea", "tool")]
    with ThreadPoolExecutor(20) as callers:
        together = list(callers.map(lambda user: shop.ids(user_id=user), users))
    assert together == [shop.ids(user_id=user) for user in users]


def test_the_service_starts_before_any_consumer(settings):
    with serving(settings) as api:
        for route in ("recommendations", "trending"):
            assert api.ids(route, user_id="bo", diversity=0.5) == []
        assert api.ids("similar-items", item_id="x", diversity=0.5) == []
        for strategy in ("rating", "neighbours", "trending"):
            assert api.ids(user_id="bo", strategy=strategy) == []
        assert not api.get("predict", user_id="bo", item_id="x")["known_item"]
        assert api.http.post("/v1/events", json=CLICK).is_success
        with consuming(settings):
            assert eventually(lambda: api.ids(user_id="bo")) == ["x"]


def test_the_service_follows_an_emptied_redis_and_a_restore(settings, tmp_path):
    def answers():
        return api.ids(user_id="tea-fan-1"), api.get("similar-users", user_id="tea-fan-1")["users"]

    with serving(settings) as api:
        with consuming(settings):
            fill_shop(api)
        before = answers()
        assert run("backup", tmp_path / "model", settings=settings).returncode == 0
        with Store(settings).client() as client:
            client.delete(*client.keys(f"{settings.key_prefix}:*"))
        assert answers() == ([], [])
        assert run("restore", tmp_path / "model", settings=settings).returncode == 0
        assert answers() == before


def test_while_the_broker_is_away_queries_are_answered_and_writes_refused(private):
    settings = private.new_model()
    with consuming(settings), serving(settings) as api, ThreadPoolExecutor(90) as writers:
        api.post("events", CLICK)
        private.take_broker_away()
        writes = [writers.submit(api.http.post, "/v1/events", json=CLICK) for _ in range(90)]
        assert api.ids(user_id="bo") == ["x"]
        assert is_ready(api.http)
        assert api.get("status")["lag"] is None
        assert {write.result().status_code for write in writes} == {503}
        assert settings.kafka in writes[0].result().text
        private.bring_broker_back()
        eventually(lambda: api.http.post("/v1/events?wait=true", json=CLICK | {"item_id": "y"}).is_success)
        assert sorted(api.ids(user_id="bo")) == ["x", "y"]


def test_while_redis_is_frozen_requests_fail_and_the_process_stays_alive(settings, own_redis):
    settings, redis = changed(settings, redis=own_redis.url), own_redis.process
    with consuming(settings), serving(settings) as api, ThreadPoolExecutor(80) as callers:
        api.post("events", CLICK)
        redis.send_signal(signal.SIGSTOP)
        try:
            calls = [callers.submit(api.http.get, f"/v1/{read}") for read in READS * 15]
            calls += [callers.submit(api.http.get, "/readyz"), callers.submit(api.http.post, "/v1/events", json=CLICK)]
            assert api.http.get("/healthz").is_success
            assert {call.result().status_code for call in calls} == {503}
            assert "stream_rec_redis_up 0.0" in api.http.get("/metrics").text
        finally:
            redis.send_signal(signal.SIGCONT)
        eventually(lambda: is_ready(api.http))
        assert api.ids(user_id="bo") == ["x"]


def test_a_stored_model_that_does_not_fit_stops_the_service(settings):
    with consuming(settings):
        pass
    refused = run("serve", "--port", 0, "--set", "factors=7", settings=settings)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "the settings say 7" in refused.stderr
    store = Store(settings)
    with serving_process(settings, stderr=subprocess.PIPE) as api, store.client() as client:
        client.set(store.format_key, json.dumps({"format": 99}))
        store.on_each(lambda keys: [("UNLINK", keys.meta)])
        assert "format 99" in api.process.communicate(timeout=60)[1].splitlines()[-1]
        assert api.process.returncode == 1


def test_a_start_that_cannot_work_says_why_in_one_line(settings):
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        starts = {
            f"Cannot reach Redis at 127.0.0.1:{port}": changed(settings, redis=f"redis://:hush@127.0.0.1:{port}"),
            "Cannot listen on 127.0.0.1": changed(settings, port=taken.getsockname()[1]),
        }
        for cause, given in starts.items():
            (line,) = run("serve", settings=given).stderr.splitlines()
            assert cause in line
            assert "hush" not in line


def test_keys_deleted_one_by_one_do_not_stop_the_service(settings):
    store = Store(settings)
    with serving(settings) as api, store.client() as client:
        with consuming(settings):
            api.post("events", CLICK)
            assert api.ids("trending") == ["x"]
        client.delete(*(keys.meta for keys in store.keys))
        eventually(lambda: not is_ready(api.http))
        assert api.http.get("/v1/trending").status_code == 503
        client.delete(*client.keys(f"{settings.key_prefix}:*"))
        eventually(lambda: is_ready(api.http))
        assert api.ids("trending") == []


def test_the_service_follows_a_fitted_model_of_other_dimensions(api, stack):
    api.act("ana", "click", "old")
    api.get("similar-users", user_id="ana")
    fitted = changed(stack, factors=40, ranking_factors=48)
    model = Model(fitted.subset(ModelSettings), fitted.rating_scale)
    model.learn(EventBatch([0, 0, 1], [0, 1, 0], [4, 5, 3], [1] * 3, [1, 2, 3], [math.inf] * 3, [0] * 3))
    store_model(fitted, model, ["bo", "cy"], ["first", "second"])
    assert api.ids(user_id="cy") == api.ids(user_id="cy", strategy="neighbours") == ["second"]
    assert not api.get("predict", user_id="ana", item_id="old")["known_item"]

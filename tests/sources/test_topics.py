"""Sources on real topics, and the same mappings over HTTP and on files."""

import json
from base64 import b64encode
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from consumers.dead_letters.queue import DeadLetterQueue
from consumers.dead_letters.resend import send_again
from stream_rec.settings import join_local_stack, load_settings
from stream_rec.store.connection import Store
from tests.harness import changed, consuming, eventually, free_port, ready, run, running
from tests.service.serving import Api, serving
from tests.sources.messages import HISTORY, VISITS, as_lines, history, lines, produce, segment, with_source


def letters(settings):
    with closing(DeadLetterQueue(settings)) as queue:
        return list(queue.read())


@pytest.mark.parametrize("way", ["topic", "http"])
@pytest.mark.parametrize("preset", VISITS)
def test_a_visit_in_each_makers_shape(servers, settings, preset, way):
    settings = with_source(servers, settings, preset=preset)
    with consuming(settings), serving(settings) as api:
        if way == "topic":
            produce(settings, VISITS[preset])
        else:
            body = as_lines(VISITS[preset]) if preset == "snowplow" else json.dumps(VISITS[preset])
            assert api.http.post(f"/v1/events?preset={preset}&wait=true", content=body).json()["skipped"] == 2
        assert (history(api, "ana"), history(api, "cookie")) == (HISTORY, {})
        assert api.get("users", user_id="ana")["events"] == 6
        assert api.ids(user_id="ana", strategy="buy_again") == ["tea"]
        status = api.get("status")
        assert (status["events_rejected"], status["lag"]) == (0, 0)
        assert status["events_skipped"] >= (3 if way == "topic" else 1)


@pytest.mark.parametrize("command", ["replay", "fit"])
def test_a_file_of_the_same_messages_gives_the_same_history(settings, tmp_path, command):
    (path := tmp_path / "segment.jsonl").write_bytes(as_lines(VISITS["segment"]))
    with consuming(settings), serving(settings) as api:
        done = run(command, path, "--preset", "segment", *["--wait"] * (command == "replay"), settings=settings)
        assert done.returncode == 0, done.stderr
        assert (history(api, "ana"), history(api, "cookie")) == (HISTORY, {})


def test_a_bad_message_over_http_is_named_and_nothing_is_sent(stack):
    with serving(stack) as api:
        body = [segment(0, "Product Viewed", product_id="a"), segment(1, "Product Viewed")]
        (fault,) = api.http.post("/v1/events?preset=segment", json=body).json()["detail"]
        assert (fault["loc"], fault["msg"][:8]) == (["body", 1], "item_id:")
        for query in ("preset=other", "preset=", "source=unknown", "preset=ga4&colour=red"):
            assert api.http.post(f"/v1/events?{query}", json=body).status_code == 422
        api.act("bo", "view", "b")
        assert api.get("status")["events_learned"] == 1
    with serving(changed(stack, admin_keys=["admin"], read_keys=["reader"])) as api:
        assert api.http.post("/v1/events?preset=segment", json=body, headers={"X-API-Key": "reader"}).status_code == 403


def test_a_browser_can_neither_give_commands_nor_take_an_account(servers, settings):
    settings = with_source(servers, with_source(servers, settings, preset="segment"))
    with consuming(settings), serving(settings) as api:
        produce(settings, VISITS["segment"])
        commands = [{"command": "delete_user", "id": "ana"}, {"command": "delete_item", "id": "tea"}]
        produce(settings, [*commands, segment(9, "identify", "eve", visitor="ana")])
        own_shape = {"user_id": "eve", "item_id": "x", "type": "view", "anonymous_id": "ana", "replay": ["log", 2**40]}
        produce(settings, [*commands, own_shape, own_shape], source=1)
        with closing(DeadLetterQueue(settings)) as queue:
            assert send_again(queue, settings) == (0, 2)
        assert (history(api, "ana"), history(api, "eve")) == (HISTORY, {"x": ["view"]})
        assert api.get("users", user_id="eve")["events"] == 2
        assert api.get("items", item_id="tea")["known_item"]


def test_a_dead_letter_keeps_its_bytes_and_is_learned_whole_and_once_when_the_mapping_is_mended(servers, settings):
    wrong = with_source(servers, settings, preset="segment", fields={"item_id": "line.article"})
    order = json.dumps(
        segment(0, "Order Completed", "ana", products=lines("tea", "jug"), note="x" * 200_000) | {"messageId": None}
    ).encode()
    half_bad = segment(1, "Order Completed", "bo", products=[{"article": "a"}, {"article": {"no": "id"}}])
    with consuming(wrong):
        produce(wrong, [order, b"\xff\x00{", half_bad])
    topic = wrong.sources[0].topic
    assert [(letter.topic, letter.contents[0]) for letter in letters(wrong)][:2] == [
        (topic, order),
        (topic, b"\xff\x00{"),
    ]
    mended = changed(settings, sources=[{"topic": topic, "preset": "segment"}])
    with closing(DeadLetterQueue(mended)) as queue:
        assert send_again(queue, wrong) == (0, 3)
        assert send_again(queue, mended) == send_again(queue, mended) == (1, 2)
    with consuming(mended), serving(mended) as api:
        eventually(lambda: api.get("status")["lag"] == 0)
        user = api.get("users", user_id="ana")
        assert (user["events"], {entry["timestamp"] for entry in user["history"]}) == (2, {1_700_000_000})
        assert history(api, "bo") == {}


def change(op, row):
    """As Kafka Connect's JSON converter writes it, with its schema."""
    price = {
        "field": "price",
        "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    schema = {
        "type": "struct",
        "fields": [{"field": side, "type": "struct", "fields": [price]} for side in ("before", "after")],
    }
    row = row | ({"price": b64encode(row["price"].to_bytes(2)).decode()} if "price" in row else {})
    payload = {"op": op, "before": None, "after": None} | {"before" if op == "d" else "after": row}
    return {"schema": {"type": "struct"}, "payload": {"id": row["id"]}}, {"schema": schema, "payload": payload}


CHANGES = [
    *(change("r", {"id": at, "name": f"Pan {at}", "price": 1250, "stock": 3}) for at in (1, 2, 3, 4)),
    change("u", {"id": 1, "name": "Pan 1", "price": 999, "stock": 3}),
    change("u", {"id": 2, "name": "Pan 2", "price": 1250, "stock": 0}),
    change("d", {"id": 3}),
]


def test_debezium_keeps_the_catalogue_in_step(servers, settings):
    settings = with_source(servers, settings, preset="debezium")
    with consuming(settings), serving(settings) as api:
        produce(settings, [*CHANGES, (CHANGES[-1][0], None), (CHANGES[3][0], None)])
        listed = api.get("recommendations", user_id="new", fields="price")["items"]
        assert [(item["title"], item["properties"]) for item in listed] == [("Pan 1", {"price": 9.99})]
        assert [api.get("items", item_id=at)["known_item"] for at in (2, 3, 4)] == [True, False, False]
        assert api.get("status")["events_rejected"] == 0


def test_a_file_of_changes_does_too(stack, tmp_path):
    (path := tmp_path / "changes.jsonl").write_bytes(as_lines([*(value for _, value in CHANGES), None]))
    assert run("catalog", path, "--preset", "debezium", "--wait", settings=stack).stdout == "7 changes sent\n"
    with serving(stack) as api:
        assert sorted(api.ids(user_id="new")) == ["1", "4"]


def test_a_catalogues_topic_may_be_compacted_and_cut_but_must_exist(kafka, settings):
    topic = f"{settings.topics[0]}.products"
    settings = changed(settings, sources=[{"topic": topic, "preset": "debezium"}])
    assert f"has no topic {topic}" in run("consume", settings=settings).stderr
    admin = AdminClient({"bootstrap.servers": settings.kafka})
    admin.create_topics([NewTopic(topic, 1, 1, config={"cleanup.policy": "compact,delete"})])[topic].result(30)
    with consuming(settings):
        produce(settings, CHANGES[:2])
    produce(settings, CHANGES[2:], wait=False)
    (deleting,) = admin.delete_records([TopicPartition(topic, 0, 3)]).values()
    deleting.result(30)
    with consuming(settings), serving(settings) as api:
        eventually(lambda: api.get("status")["lag"] == 0)
        assert sorted(api.ids(user_id="new")) == ["1", "4"]


def test_preview_shows_what_messages_would_become_and_learns_nothing(servers, settings):
    theirs = with_source(servers, settings, preset="segment")
    produce(theirs, [b"old", *VISITS["segment"][:2], b"\x1b[2J"], wait=False)
    shown = run("preview", "-n", 3, settings=theirs)
    outcomes = [line.strip() for line in shown.stdout.splitlines() if line.startswith("  ->")]
    assert (outcomes[0], outcomes[2][:25]) == ("-> skipped", "-> rejected: Invalid JSON")
    assert json.loads(outcomes[1][3:]).items() >= {"user_id": "cookie", "item_id": "tent", "type": "view"}.items()
    assert "\x1b" not in shown.stdout
    assert "1 would be learned, 1 skipped and 1 rejected" in shown.stderr
    assert (
        run("preview", theirs.sources[0].topic, "--preset", "segment", "-n", 3, settings=settings).stdout
        == shown.stdout
    )
    assert (letters(theirs), Store(theirs).manifest()) == ([], None)


def test_a_local_stack_reads_its_sources(tmp_path):
    (config := tmp_path / "shop.toml").write_text('[[sources]]\ntopic = "analytics"\npreset = "segment"\n')
    flags, port = ("--config", config, "--data-dir", tmp_path / "data"), free_port()
    with running("up", *flags, "--port", port) as stack, ready(stack, port) as http:
        produce(join_local_stack(load_settings(config, data_dir=tmp_path / "data")), VISITS["segment"])
        assert history(Api(http), "ana") == HISTORY
        assert http.post("/v1/events?source=analytics", json=VISITS["segment"][0]).json()["skipped"] == 1
        assert "Of the last 9 messages" in run("preview", *flags).stderr

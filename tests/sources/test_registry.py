"""Avro, Protobuf and JSON Schema, through a real registry."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from confluent_kafka import Producer

from stream_rec.store.connection import Store
from tests.harness import changed, consuming, eventually, send
from tests.service.serving import serving
from tests.sources.apicurio import apicurio, encoded_by_java
from tests.sources.messages import START, history, produce, with_source
from tests.sources.test_topics import letters

ORDERS = {"each": "lines", "type": "purchase", "fields": {"user_id": "customer.id", "item_id": "line.sku"}}
ORDERS["fields"] |= {"timestamp": "placed_at", "anonymous_id": "cookie", "quantity": "line.quantity"}


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


CUSTOMER = record("Customer", id="long")
PLACED_AT = {"type": "long", "logicalType": "timestamp-millis"}
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
PROTO = """
syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Line { string sku = 1; int32 quantity = 2; } message Customer { int64 id = 1; }
message Order { Customer customer = 1; repeated Line lines = 2; google.protobuf.Timestamp placed_at = 3; %s }
"""


def avro_order(customer=CUSTOMER, **more):
    return json.dumps(
        record(
            "Order",
            **more,
            customer=customer,
            lines={"type": "array", "items": record("Line", sku="string")},
            placed_at=PLACED_AT,
        )
    )


def order(customer, *skus, **more):
    return {"customer": {"id": customer}, "lines": [{"sku": sku} for sku in skus], **more}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="module")
def written(registry):
    """By format: an order, and then one under a later schema, which has a new field. Avro's refers to another."""
    registry.register("customer", "AVRO", json.dumps(CUSTOMER))
    reference = {"name": "Customer", "subject": "customer", "version": 1}
    in_millis, in_words = {"placed_at": START * 1000}, {"placed_at": "2023-11-14T22:13:20Z"}
    later = registry.register("avro", "AVRO", avro_order("Customer", cookie="string"), [reference])
    messages = [
        ("AVRO", registry.register("avro", "AVRO", avro_order()), avro_order(), order(7, "tea", "jug", **in_millis)),
        ("AVRO", later, avro_order(cookie="string"), order(8, "mug", cookie="c", **in_millis)),
    ]
    for added, value in (("", order(7, "tea", "jug")), ("string cookie = 4;", order(0, "mug", cookie="8"))):
        messages.append(
            ("PROTOBUF", registry.register("proto", "PROTOBUF", PROTO % added), PROTO % added, value | in_words)
        )
    framed, descriptors = zip(*encoded_by_java(messages), strict=True)
    registry.descriptors |= {message[1]: each for message, each in zip(messages, descriptors, strict=True) if each}
    as_json = [
        b"\0"
        + registry.register("json", "JSON", json.dumps(JSON_SCHEMA | {"title": title})).to_bytes(4)
        + json.dumps(value | in_words).encode()
        for title, value in (("Order", order(7, "tea", "jug")), ("Order2", order(8, "mug")))
    ]
    return {"avro": framed[:2], "protobuf": framed[2:], "json-schema": as_json}


@pytest.fixture
def gateway(registry):
    """Stands before the registry, and answers with its `failure` while it has one.

    Apicurio leaves a Protobuf schema's serialized form unencoded. This gives it in Base64, as Confluent's API does.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked += 1
            if (failure := server.failure) == "hang up":
                return
            answer = httpx.Response(failure, text="<html>") if failure else httpx.get(registry.url + self.path)
            found = re.fullmatch(r"/schemas/ids/(\d+)\?format=serialized", self.path)
            if found and answer.is_success:
                answer = httpx.Response(200, json=answer.json() | {"schema": registry.descriptors[int(found[1])]})
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failure, server.asked, server.url = None, 0, f"http://me:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("message_format", ["avro", "protobuf", "json-schema"])
def test_orders_are_learned_while_their_schema_evolves(servers, settings, registry, gateway, written, message_format):
    url = gateway.url if message_format == "protobuf" else registry.url
    settings = with_source(servers, changed(settings, schema_registry=url), format=message_format, **ORDERS)
    good = written[message_format]
    other = written["avro" if message_format != "avro" else "json-schema"][0]
    bad = [b'{"plain": "json"}', b"\0\0\0\x70\0abc", good[0][:-3], other]
    with consuming(settings), serving(settings) as api:
        produce(settings, [good[0], *bad, good[1]])
        assert (history(api, 7), history(api, 8)) == ({"tea": ["purchase"], "jug": ["purchase"]}, {"mug": ["purchase"]})
        assert api.get("users", user_id=7)["history"][0]["timestamp"] == START
    causes = ["start with a schema's id", "has no schema 28672", "does not fit its schema", "is of the type"]
    for letter, value, cause in zip(letters(settings), bad, causes, strict=True):
        assert (letter.contents[0], cause in letter.cause) == (value, True), letter.cause


def test_the_schemas_id_may_come_in_a_header(servers, settings, registry, written):
    settings = with_source(servers, changed(settings, schema_registry=registry.url), format="avro", **ORDERS)
    producer, framed = Producer({"bootstrap.servers": settings.kafka}), written["avro"][0]
    producer.produce(settings.sources[0].topic, framed[5:], headers={"__value_schema_id": framed[:5]})
    producer.flush()
    with consuming(settings), serving(settings) as api:
        eventually(lambda: len(history(api, 7)) == 2)


def test_while_the_registry_is_away_messages_wait_and_other_topics_go_on(servers, settings, gateway, written, caplog):
    settings = with_source(servers, changed(settings, schema_registry=gateway.url), format="avro", **ORDERS)
    gateway.failure = "hang up"
    with consuming(settings), serving(settings) as api:
        ends = produce(settings, written["avro"], wait=False)
        for at, failure in enumerate(("hang up", 401, 404, 200)):
            gateway.failure, enough = failure, gateway.asked + 1
            eventually(lambda enough=enough: gateway.asked >= enough)
            send(settings, [{"user_id": "bo", "item_id": at, "type": "view"}])
        assert [api.get("status")[name] for name in ("events_learned", "lag")] == [4, 2]
        gateway.failure = None
        Store(settings).wait_for(ends, 180)
        assert [api.get("status")[name] for name in ("events_learned", "events_rejected")] == [7, 0]
    assert "wait. Cannot get a schema from the registry" in caplog.text
    assert "secret" not in caplog.text

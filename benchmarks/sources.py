"""A backlog of the same events as our own JSON, as Segment's messages and as Avro, from Kafka to Redis."""

import argparse
import io
import json
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

import fastavro

from benchmarks.streams import BROKER, PARTITIONS, consumers, drain, durable_model, movielens
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.figures.totals import read_figures
from tests.harness import Servers, changed
from tests.sources.apicurio import apicurio

_FIELDS = {
    "user_id": "string",
    "item_id": "string",
    "type": "string",
    "timestamp": "double",
    "event_id": ["null", "string"],
}
_SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": name, "type": kind} for name, kind in _FIELDS.items()],
}
_CONTEXT = {
    "library": {"name": "analytics.js", "version": "next-1.70.0"},
    "locale": "en-GB",
    "page": {"path": "/films/7", "referrer": "", "title": "A film", "url": "https://shop.example/films/7"},
    "userAgent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "ip": "192.0.2.1",
}


def as_segment(event):
    time = datetime.fromtimestamp(event["timestamp"], UTC).isoformat(timespec="milliseconds")
    message = {"type": "track", "event": "Product Viewed", "messageId": event.get("event_id"), "context": _CONTEXT}
    message |= {
        "userId": event["user_id"],
        "anonymousId": f"cookie-{event['user_id']}",
        "timestamp": time,
        "sentAt": time,
    }
    product = {"product_id": event["item_id"], "name": "A film", "price": 9.5, "currency": "EUR", "quantity": 1}
    return json.dumps(message | {"properties": product, "integrations": {}}, separators=(",", ":")).encode()


def avro_encoder(schema_id):
    schema = fastavro.parse_schema(_SCHEMA)

    def encode(event):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, event)
        return b"\0" + schema_id.to_bytes(4) + body.getvalue()

    return encode


def backlog(events, encode, source, registry):
    messages = [(event["user_id"].encode(), encode(event)) for event in events]
    with durable_model() as settings:
        if source:
            Servers(settings.kafka, None).create_topic("theirs", PARTITIONS)
            settings = changed(settings, schema_registry=registry.url, sources=[{"topic": "theirs", **source}])
        with consumers(settings) as (consumer,):
            cost = drain(settings, consumer, messages)
        assert read_figures(Store(settings, BULK_SECONDS))[:2] == (len(messages) + 1, 0)
    return cost, len(messages[0][1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000, help="So many of ML-1M's first, as views.")
    plain = [row | {"type": "view"} for row in movielens().drop("rating").head(parser.parse_args().events).to_dicts()]
    with_ids = [event | {"event_id": str(uuid.UUID(int=number))} for number, event in enumerate(plain)]
    print(f"On {BROKER}. Each ratio is to our own JSON above it.\n")
    print("| | Bytes | Events/s | Ratio | Consumer µs |\n|---" + "|--:" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder, apicurio(Path(folder)) as registry:
        as_avro = avro_encoder(registry.register("events", "AVRO", json.dumps(_SCHEMA)))
        shapes = {
            "Our JSON": (lambda event: json.dumps(event).encode(), None),
            "Avro": (as_avro, {"format": "avro"}),
            "Segment": (as_segment, {"preset": "segment"}),
        }
        for label, events in (("with event ids", with_ids), ("with none", plain)):
            ours = None
            for name, (encode, source) in shapes.items():
                if name == "Segment" and events is plain:
                    continue  # Its messages always have an id.
                cost, size = backlog(events, encode, source, registry)
                ours = ours or cost
                figures = f"{size} | {1e6 / cost.wall:,.0f} | {ours.wall / cost.wall:.2f} | {cost.consumer:.1f}"
                print(f"| {name}, {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

"""Messages in the makers' shapes, written from their specifications."""

import json
from contextlib import closing

from stream_rec.kafka.publisher import Publisher
from stream_rec.sources.snowplow import COLUMNS
from stream_rec.store.connection import Store
from tests.harness import changed

START = 1_700_000_000


def with_source(servers, settings, **source):
    """These settings with a new topic in another's shape."""
    topic = f"{settings.topics[0]}.{len(settings.sources)}"
    servers.create_topic(topic, 2)
    return changed(settings, sources=[*settings.sources, {"topic": topic, **source}])


def produce(settings, messages, source=0, wait=True):
    """Each is a value or a (key, value), as bytes or as what JSON can hold. None is a tombstone."""
    pairs = [each if isinstance(each, tuple) else (b"one", each) for each in messages]
    encoded = [
        [part if part is None or isinstance(part, bytes) else json.dumps(part).encode() for part in pair]
        for pair in pairs
    ]
    with closing(Publisher(settings)) as publisher, closing(Store(settings)) as store:
        ends = {}
        for pair in encoded:
            ends |= publisher.send(settings.sources[source].topic, [pair])
        if wait:
            store.wait_for(ends, 180)
    return ends


def segment(second, event, user=None, visitor="cookie", **properties):
    message = {"userId": user, "anonymousId": visitor, "messageId": f"m-{second}", "context": {"locale": "nb-NO"}}
    message["timestamp"] = f"2023-11-14T22:13:{20 + second}.000Z"
    if event in ("identify", "page"):
        return message | {"type": event, "traits": {"email": "ana@example.org"}}
    return message | {"type": "track", "event": event, "properties": properties}


def ga4(second, event, user=None, *items):
    message = {"event_name": event, "event_timestamp": str((START + second) * 10**6), "event_params": []}
    message |= {"user_pseudo_id": "cookie", "ecommerce": {"transaction_id": "(not set)"}}
    return (
        message
        | {"items": [{"item_id": item, "quantity": "1"} for item in items]}
        | ({"user_id": user} if user else {})
    )


def snowplow(second, action, user=None, *items, **columns):
    def described(name, data):
        return {"schema": f"iglu:com.snowplowanalytics.snowplow{name}/jsonschema/1-0-0", "data": data}

    cells = {"event": "unstruct", "event_id": f"e-{second}", "user_id": user or "", "domain_userid": "cookie"}
    cells["derived_tstamp"] = f"2023-11-14 22:13:{20 + second}.000"
    if action:
        products = [described(".ecommerce/product", {"id": item, "price": 5, "quantity": 1}) for item in items]
        cells["contexts"] = json.dumps(described("/contexts", [described("/web_page", {"id": "p"}), *products]))
        action = described(".ecommerce/snowplow_ecommerce_action", {"type": action})
        cells |= {
            "unstruct_event": json.dumps(described("/unstruct_event", action)),
            "event_name": "snowplow_ecommerce_action",
        }
    return "\t".join((cells | columns).get(name, "") for name in COLUMNS).encode()


def lines(*items):
    return [{"product_id": item, "sku": f"sku-{item}", "quantity": 1} for item in items]


VISITS = {
    "segment": [
        segment(0, "page"),
        segment(1, "Product Viewed", product_id="tent"),
        segment(2, "identify", "ana"),
        segment(3, "Product Added", "ana", product_id="mug", quantity=1),
        segment(4, "Product Removed", "ana", product_id="mug", quantity=1),
        *[segment(5, "Order Completed", "ana", order_id="o", products=lines("tea", "jug"))] * 2,
        segment(6, "Order Refunded", "ana", order_id="o", products=lines("jug")),
        segment(7, "Order Refunded", "ana", order_id="older"),
    ],
    "ga4": [
        ga4(0, "page_view"),
        ga4(1, "view_item", None, "tent"),
        ga4(2, "login", "ana"),
        ga4(3, "add_to_cart", "ana", "mug"),
        ga4(4, "remove_from_cart", "ana", "mug"),
        *[ga4(5, "purchase", "ana", "tea", "(not set)", "jug")] * 2,
        ga4(6, "refund", "ana", "jug"),
        ga4(7, "refund", "ana"),
    ],
    "snowplow": [
        snowplow(0, None, event="page_view", event_name="page_view"),
        snowplow(1, "product_view", None, "tent"),
        snowplow(2, None, "ana", event="transaction", event_name="transaction"),
        snowplow(3, "add_to_cart", "ana", "mug"),
        snowplow(4, "remove_from_cart", "ana", "mug"),
        *[snowplow(5, "transaction", "ana", "jug")] * 2,
        snowplow(
            5, None, "ana", event="transaction_item", event_name="transaction_item", ti_sku="tea", ti_quantity="1"
        ),
        snowplow(6, "refund", "ana", "jug"),
    ],
}
"""One visit, with a message that is sent twice."""
HISTORY = {"tent": ["view"], "mug": ["remove_from_cart"], "tea": ["purchase"], "jug": ["refund"]}
"""Ana's, after any of them."""


def as_lines(messages):
    return b"".join((each if isinstance(each, bytes) else json.dumps(each).encode()) + b"\n" for each in messages)


def history(api, user_id):
    return {entry["item_id"]: entry["types"] for entry in api.get("users", user_id=user_id)["history"]}

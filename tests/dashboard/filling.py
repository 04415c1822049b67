"""Filling a model for the page's tests."""

import itertools

from stream_rec.local import shop, shop_catalog
from tests.harness import send


def describe(settings, items):
    send(settings, [{"command": "put_item", "item": item} for item in items])


def open_shop(settings):
    describe(settings, shop_catalog.catalog())
    stream = shop.events()
    # In rounds, since one large batch would be learned a partition at a time.
    for _ in range(12):
        send(settings, itertools.islice(stream, 1000))


def listed(page, rows="#list"):
    return page.locator(f"{rows} li").evaluate_all("rows => rows.map(row => row.dataset.item)")

"""A small shop with properties, in a `Recommender`."""

import random

import polars as pl

from stream_rec import Recommender

NOW = 1.7e9
DAY = 86_400
BRANDS = ["Acme", "Birch", "O'Hara", "Dune"]
REGIONS = ["EU", "US", "UK"]


def catalogue(count):
    """Any property may be missing."""
    chance, items = random.Random(0), []
    for number in range(count):
        properties = {
            "price": chance.choice([0, 5, 12.5, 50, 99, 250]),
            "stock": chance.randrange(4),
            "brand": chance.choice(BRANDS),
            "maker": chance.choice(BRANDS),
            "sale": chance.random() < 0.3,
            "regions": chance.sample(REGIONS, chance.randrange(3)),
        }
        items.append(
            {
                "item_id": f"item-{number}",
                "categories": chance.sample(["tea", "tools", "toys"], chance.randrange(3)),
                "published_at": NOW - chance.randrange(30 * DAY),
                "properties": {name: value for name, value in properties.items() if chance.random() < 0.85},
            }
        )
    return items


def store(items, events=4_000):
    """Users 0 to 199 view and buy, and the first items are the most popular."""
    shop, chance = Recommender(), random.Random(1)
    shop.put_items(items)
    rows = [
        {
            "user": chance.randrange(200),
            "item": items[int(len(items) * chance.random() ** 2)]["item_id"],
            "type": chance.choice(["view", "view", "purchase"]),
            "timestamp": NOW - 10 * (events - number),
        }
        for number in range(events)
    ]
    shop.learn(pl.DataFrame(rows))
    return shop


def ids(listed):
    return [item.id for item in listed]

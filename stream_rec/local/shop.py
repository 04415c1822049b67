"""A generated shop for the demo. Each shopper has one planted taste, which their id names, and a second on the side."""

import random
import time
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from stream_rec.contracts.events import Event, ItemUpdate

_GOODS = {
    "Camping": "tent, sleeping bag, head torch, camp stove, hammock, rucksack, water filter, trekking poles, compass",
    "Coffee": "espresso machine, burr grinder, milk frother, moka pot, French press, tamper, bean jar, dripper, mug",
    "Cycling": "helmet, bike lock, floor pump, saddle, pannier, bike light, jersey, pedals, repair stand",
    "Gardening": "trowel, watering can, secateurs, seed tray, hose, planter, wheelbarrow, rake, compost bin",
    "Music": "turntable, headphones, guitar, ukulele, metronome, microphone, amplifier, synthesiser, drum pad",
    "Painting": "easel, brush set, watercolours, sketchbook, palette, canvas, oil paints, charcoal set, pastels",
    "Baking": "stand mixer, loaf tin, rolling pin, proving basket, whisk, piping set, cooling rack, sieve, tart tin",
    "Astronomy": "telescope, star atlas, binoculars, eyepiece, moon filter, tripod, planisphere, red torch, tracker",
}
_RANGES = ("Classic", "Compact", "Deluxe", "Everyday")
_SHOPPERS_AT_ONCE = 150
_EVENTS_A_VISIT = (8, 24)


class _Product(NamedTuple):
    item_id: str
    title: str
    category: str
    range: str


_PRODUCTS = [
    _Product(f"{name} {good}".lower().replace(" ", "-"), f"{name} {good}", category, name)
    for category, goods in _GOODS.items()
    for good in goods.split(", ")
    for name in _RANGES
]


def catalog() -> list[ItemUpdate]:
    return [{"item_id": item.item_id, "title": item.title, "categories": [item.category]} for item in _PRODUCTS]


def events(seed: int = 0) -> Iterator[Event]:
    """An endless stream of clicks, purchases and ratings, stamped with the present time."""
    rng = random.Random(seed)
    quality = {product: rng.gauss(0, 0.4) for product in _PRODUCTS}
    appeal = {product: rng.paretovariate(2) for product in _PRODUCTS}
    visits = (_visit(number, rng, quality, appeal) for number in count(1))
    present = [next(visits) for _ in range(_SHOPPERS_AT_ONCE)]
    while True:
        place = rng.randrange(len(present))
        if event := next(present[place], None):
            yield event
        else:
            present[place] = next(visits)


def _visit(
    number: int, rng: random.Random, quality: dict[_Product, float], appeal: dict[_Product, float]
) -> Iterator[Event]:
    taste, side_taste = rng.sample(list(_GOODS), 2)
    favourite_range, mood = rng.choice(_RANGES), rng.gauss(0, 0.3)
    liking = {taste: 40, side_taste: 8}
    pulls = [
        liking.get(product.category, 1) * appeal[product] * (4 if product.range == favourite_range else 1)
        for product in _PRODUCTS
    ]
    for product in dict.fromkeys(rng.choices(_PRODUCTS, pulls, k=rng.randint(*_EVENTS_A_VISIT))):
        joy = {taste: 4.2, side_taste: 3.4}.get(product.category, 2.0) + quality[product] + mood
        event: Event = {
            "user_id": f"{taste.lower()}-fan-{number}",
            "item_id": product.item_id,
            "timestamp": time.time(),
        }
        if joy < 2.5 or rng.random() < 0.4:
            event["rating"] = min(max(round(rng.gauss(joy, 0.3) * 2) / 2, 1), 5)
        else:
            (event["type"],) = rng.choices(("click", "view", "add_to_cart", "purchase"), (5, 3, 1, 1))
        yield event

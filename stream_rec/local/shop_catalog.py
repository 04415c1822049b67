"""The goods of the demo's generated shop, and the scenarios that it starts with."""

import time
from typing import Any, NamedTuple

from stream_rec.contracts.events import ItemUpdate

_GOODS = {
    "Camping": "tent 180, sleeping bag 90, head torch 25, camp stove 45, hammock 40, rucksack 85, water filter 35, "
    "gas canister 7, compass 15",
    "Coffee": "espresso machine 320, burr grinder 95, milk frother 30, moka pot 28, French press 24, tamper 18, "
    "coffee beans 11, dripper 16, mug 9",
    "Cycling": "helmet 60, bike lock 35, floor pump 30, saddle 50, pannier 55, bike light 22, jersey 45, pedals 40, "
    "chain oil 8",
    "Gardening": "trowel 10, watering can 16, secateurs 22, seed tray 5, hose 32, planter 20, wheelbarrow 75, rake 19, "
    "plant food 8",
    "Music": "turntable 210, headphones 110, guitar 240, ukulele 55, metronome 20, microphone 80, amplifier 150, "
    "synthesiser 380, guitar strings 9",
    "Painting": "easel 70, brush set 18, watercolours 26, sketchbook 10, palette 7, canvas 12, oil paints 34, "
    "charcoal set 9, pastels 15",
    "Baking": "stand mixer 290, loaf tin 12, rolling pin 11, proving basket 17, whisk 8, bread flour 4, "
    "cooling rack 10, apron 19, tart tin 13",
    "Astronomy": "telescope 420, star atlas 28, binoculars 120, eyepiece 65, moon filter 18, tripod 85, "
    "planisphere 12, red torch 14, lens wipes 5",
}
"""Each good with its usual price."""
TASTES = list(_GOODS)
BRANDS = {"Classic": 1.0, "Compact": 0.85, "Deluxe": 1.6, "Everyday": 0.65}
"""Each with what it multiplies prices by."""
SIZES = ("S", "M", "L")
_SIZED = {"jersey", "helmet", "apron"}
USED_UP = {
    *("gas canister", "coffee beans", "chain oil", "plant food"),
    *("guitar strings", "sketchbook", "bread flour", "lens wipes"),
}
"""What shoppers come back for."""
GOES_WITH = {
    "tent": "sleeping bag",
    "camp stove": "gas canister",
    "espresso machine": "tamper",
    "burr grinder": "coffee beans",
    "helmet": "bike light",
    "pedals": "chain oil",
    "planter": "plant food",
    "seed tray": "trowel",
    "guitar": "guitar strings",
    "turntable": "amplifier",
    "easel": "canvas",
    "watercolours": "brush set",
    "loaf tin": "bread flour",
    "tart tin": "rolling pin",
    "telescope": "eyepiece",
    "binoculars": "lens wipes",
}
SCENARIOS: list[dict[str, Any]] = [
    {"name": "home", "max_per": {"brand": 4}, "boosts": [{"filter": "on_sale", "factor": 2}], "fields": ["price"]},
    {"name": "gifts-under-25", "filter": "price < 25", "max_per": {"categories": 3}, "fields": ["price"]},
    {"name": "cheaper-alternatives", "strategy": "similar", "filter": "price < item.price", "fields": ["price"]},
    {"name": "bestsellers", "strategy": "trending", "type": "purchase"},
]
_DAY = 86_400


class Product(NamedTuple):
    good: str
    category: str
    brand: str
    price: float

    def item_id(self, size: str) -> str:
        return "-".join([self.brand, *self.good.split(), *[size] * (self.good in _SIZED)]).lower()


PRODUCTS = [
    Product(good, category, brand, round(int(price) * markup) - 0.01)
    for category, goods in _GOODS.items()
    for good, _, price in (text.rpartition(" ") for text in goods.split(", "))
    for brand, markup in BRANDS.items()
]


def catalog() -> list[ItemUpdate]:
    items = []
    for number, product in enumerate(PRODUCTS):
        title = f"{product.brand} {product.good}"
        for size in SIZES if product.good in _SIZED else [""]:
            item: ItemUpdate = {
                "item_id": product.item_id(size),
                "title": f"{title}, size {size}" if size else title,
                "categories": [product.category],
                "published_at": time.time() - (60 + number * 37 % 300) * _DAY,
                "properties": {"price": product.price, "brand": product.brand, "on_sale": number % 7 == 0},
            }
            if size:
                item["group_id"], item["properties"]["size"] = title.lower().replace(" ", "-"), size
            items.append(item)
    return items

"""The shoppers of the demo's generated shop. Each has a planted taste, which their id names, and another on the side.

They keep to a brand and a size, buy some things together, and come back for what they use up.
"""

import random
import time
from collections.abc import Iterator
from itertools import count

from stream_rec.contracts.events import Event
from stream_rec.local.shop_catalog import BRANDS, GOES_WITH, PRODUCTS, SIZES, TASTES, USED_UP, Product

_SHOPPERS_AT_ONCE = 150
_EVENTS_A_VISIT = (8, 24)
_REGULARS = 100
"""The shoppers with the lowest numbers, who have a past."""
_RETURNING_SHARE = 0.1
_PAST_WEEKS = 4
_WEEK = 7 * 86_400
_SECONDS_AN_EVENT = 40

_drawn = random.Random(0)
_QUALITY = {product: _drawn.gauss(0, 0.4) for product in PRODUCTS}
_APPEAL = {product: _drawn.paretovariate(2) for product in PRODUCTS}
_BY_NAME = {(product.brand, product.good): product for product in PRODUCTS}


def past_events(seed: int = 0) -> list[Event]:
    """The regulars' weekly visits up to yesterday, in time order."""
    rng, past, yesterday = random.Random(seed), list[tuple[float, Event]](), time.time() - 86_400
    for number in range(1, _REGULARS + 1):
        weekday = rng.random()
        for week in range(_PAST_WEEKS):
            start = yesterday - (week + weekday) * _WEEK
            past += [(start + _SECONDS_AN_EVENT * at, event) for at, event in enumerate(_visit(number, rng))]
    return [{**event, "timestamp": moment} for moment, event in sorted(past, key=lambda dated: dated[0])]


def events(seed: int = 0) -> Iterator[Event]:
    """An endless stream of views, clicks, purchases and ratings, stamped with the present time."""
    rng = random.Random(seed)
    returning = iter(rng.sample(range(1, _REGULARS + 1), _REGULARS))
    numbers = (next(returning, new) if rng.random() < _RETURNING_SHARE else new for new in count(_REGULARS + 1))
    visits = (_visit(number, rng) for number in numbers)
    present = [next(visits) for _ in range(_SHOPPERS_AT_ONCE)]
    while True:
        place = rng.randrange(len(present))
        if event := next(present[place], None):
            yield {**event, "timestamp": time.time()}
        else:
            present[place] = next(visits)


def _visit(number: int, rng: random.Random) -> Iterator[Event]:
    nature = random.Random(number)
    taste, side_taste = nature.sample(TASTES, 2)
    brand, size, mood = nature.choice(list(BRANDS)), nature.choice(SIZES), nature.gauss(0, 0.3)

    def on(product: Product) -> Event:
        return {"user_id": f"{taste.lower()}-fan-{number}", "item_id": product.item_id(size)}

    liking = {taste: 40, side_taste: 8}
    pulls = [liking.get(each.category, 1) * _APPEAL[each] * (4 if each.brand == brand else 1) for each in PRODUCTS]
    supply = next(each for each in PRODUCTS if each.good in USED_UP and (each.category, each.brand) == (taste, brand))
    basket = [supply] if number <= _REGULARS else []
    for product in dict.fromkeys(rng.choices(PRODUCTS, pulls, k=rng.randint(*_EVENTS_A_VISIT))):
        joy = {taste: 4.2, side_taste: 3.4}.get(product.category, 2.0) + _QUALITY[product] + mood
        if product in basket:
            continue
        if joy < 2.5 or rng.random() < 0.4:
            yield {**on(product), "rating": min(max(round(rng.gauss(joy, 0.3) * 2) / 2, 1), 5)}
            continue
        (kind,) = rng.choices(("click", "view", "add_to_cart"), (5, 3, 2))
        yield {**on(product), "type": kind}
        if kind == "add_to_cart" and rng.random() < 0.7:
            basket.append(product)
            if product.good in GOES_WITH and rng.random() < 0.8:
                basket.append(_BY_NAME[product.brand, GOES_WITH[product.good]])
    for product in dict.fromkeys(basket):
        yield {**on(product), "type": "purchase"}

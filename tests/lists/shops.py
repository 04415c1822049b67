"""Generated shops, for trying lists through `Recommender`."""

import numpy as np
import polars as pl

from stream_rec import Recommender

START, DAY = 1.6e9, 86_400
KINDS = (
    "running shoe",
    "camping tent",
    "tea pot",
    "jazz record",
    "garden hose",
    "chess board",
    "wool scarf",
    "desk lamp",
)
COLOURS = ("Blue", "Green", "Black", "White", "Grey", "Pink", "Brown", "Gold")
PER_KIND = 40


def ids(scored):
    return [item.id for item in scored]


def kind_of(item_id):
    return int(item_id.split("-")[0])


def catalogue():
    return [
        {"item_id": f"{kind}-{number}", "title": f"{COLOURS[number % len(COLOURS)]} {name}"}
        for kind, name in enumerate(KINDS)
        for number in range(PER_KIND)
    ]


def visits(users=400, count=4_000, days=200, seed=0, tastes_last=True):
    """Visits of three views, mostly of one kind of item. It is the user's own kind if tastes last."""
    random = np.random.default_rng(seed)
    who, times = random.integers(users, size=count), np.sort(random.uniform(START - days * DAY, START - 60, count))
    kinds = np.repeat(who % len(KINDS) if tastes_last else random.integers(len(KINDS), size=count), 3)
    kinds = np.where(random.random(3 * count) < 0.1, random.integers(len(KINDS), size=3 * count), kinds)
    numbers = (PER_KIND * random.random(3 * count) ** 2).astype(int)
    return pl.DataFrame(
        {
            "user_id": np.repeat(who, 3),
            "item_id": [f"{kind}-{number}" for kind, number in zip(kinds, numbers, strict=True)],
            "type": "view",
            "timestamp": (times[:, None] + [0, 20, 40]).ravel(),
        }
    )


def shop(events=None, items=(), **settings):
    model = Recommender(**settings)
    model.put_items(items)
    model.learn(visits() if events is None else events)
    return model


def share_of_lists(model, item_id, now=START, users=range(400)):
    return np.mean([item_id in ids(model.recommend(user, now=now)) for user in users])

"""Streams and models for the model's tests."""

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, canonical
from stream_rec.model.model import Model
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.ranking import Ranking

START = 1.7e9
DAY = 86_400


def events(users, items, ratings=np.nan, weights=1.0, times=START, hide=np.inf, types=0):
    return canonical(
        EventBatch(
            *map(np.copy, np.broadcast_arrays(np.atleast_1d(users), items, ratings, weights, times, hide, types))
        )
    )


def part(batch, which):
    return EventBatch(*(column[which] for column in batch))


def joined(*batches):
    return EventBatch(*map(np.concatenate, zip(*batches, strict=True)))


def trained(*batches, scale=(1.0, 5.0), **settings):
    model = Model(ModelSettings(**settings), scale)
    for batch in batches:
        model.learn(batch)
    return model


def leading_up_to(end, count, gap=1.0):
    return end - gap * np.arange(count)[::-1]


def clusters(count=6_000, users=600, size=30, seed=0, **columns):
    """Even users meet only the items below `size`, and odd users the next `size`."""
    random = np.random.default_rng(seed)
    who = random.integers(users, size=count)
    return events(
        who, random.integers(size, size=count) + size * (who % 2), times=leading_up_to(START, count), **columns
    )


def tastes(count=20_000, users=400, items=300, seed=0):
    """Ratings from 1 to 5, made of biases, two planted factors and noise."""
    random = np.random.default_rng(seed)
    who, what = np.divmod(random.choice(users * items, count, replace=False), items)
    user_terms, item_terms = random.normal(0, 0.6, (users, 3))[who], random.normal(0, 0.6, (items, 3))[what]
    liking = 0.6 * (user_terms[:, 0] + item_terms[:, 0]) + 1.5 * (user_terms * item_terms)[:, 1:].sum(axis=1)
    ratings = np.round(3.3 + liking + random.normal(0, 0.4, count)).clip(1, 5)
    return events(who, what, ratings, times=leading_up_to(START, count, 20))


def shop(count=40_000, items=8_000, seed=0):
    """Visits of mostly one to three clicks within a category, by visitors who never return. Few items are popular."""
    random = np.random.default_rng(seed)
    lengths = random.geometric(0.5, count)
    visit = np.repeat(np.arange(count), lengths)[:count]
    category = (items // 40 * random.random(count) ** 2).astype(int)[visit]
    times = np.sort(random.uniform(START - 60 * DAY, START, visit[-1] + 1))[visit] + random.uniform(0, 300, count)
    chosen = category * 40 + (40 * random.random(count) ** 3).astype(int)
    return part(events(visit, chosen, weights=random.choice([0.3, 0.3, 0.3, 1.0], count), times=times), times.argsort())


def scores(model, user):
    """Those of the first stage."""
    return scoring.score(model, scoring.query(model, model.user(user), now=0.0))


def best(model, user, n=10, now=0.0):
    """The user's list of items that they have not met. By default they ask for it within their last visit."""
    return choose_items(
        Ranking(ListQuery(Snapshot(model), model.user(user), n, now, include_seen=False))
    ).items.tolist()


def rating(model, user, item):
    return float(scoring.predict(model, model.user(user).row, [item])[0])


def rmse(batch, predicted):
    return float(np.sqrt(np.mean((predicted - batch.ratings) ** 2)))


def hit_rate(ranks):
    return float(np.mean(ranks[ranks > 0] <= 10))


def later_part(batch, most=20_000):
    """Marks for `ranked`: evenly spaced, after the first fifth."""
    count = len(batch.users)
    return (np.arange(count) >= count // 5) & (np.arange(count) % max(count * 4 // 5 // most, 1) == 0)


def is_finite(model):
    tables = (model.users, model.items, model.shared)
    return all(np.isfinite(table[field]).all() for table in tables for field in table.dtype.names)

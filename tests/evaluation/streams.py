"""Small generated logs whose right answers are known."""

import numpy as np

from stream_rec.model.batch import EventBatch

SCALE = (1.0, 5.0)


def events_of(users, items, ratings=np.nan, weights=1.0):
    """One event a minute."""
    count = len(users)
    return EventBatch(
        np.array(users, np.int32),
        np.array(items, np.int32),
        np.full(count, ratings, np.float32),
        np.full(count, weights, np.float32),
        1.6e9 + 60.0 * np.arange(count),
        np.full(count, np.inf, np.float32),
        np.zeros(count, np.uint32),
    )


def planted(count=8_000, users=300, items=150, seed=0):
    """Users choose the items that suit their hidden tastes, and rate them by the same tastes. No pair repeats."""
    random = np.random.default_rng(seed)
    fit = random.normal(size=(users, 3)) @ random.normal(size=(3, items)) / 3**0.5
    pairs = random.permutation(np.argsort(-(fit + random.gumbel(size=fit.shape)), axis=None)[:count])
    user, item = np.divmod(pairs, items)
    ratings = 2.3 + 0.8 * fit[user, item] + random.normal(0, 0.3, count)
    return events_of(user, item, ratings.round().clip(*SCALE))


def write_log(path, events):
    """As CSV with ISO times."""
    times = np.datetime_as_string(events.times.astype("datetime64[s]"))
    rows = zip(events.users, events.items, events.ratings, times, strict=True)
    path.write_text("user,item,rating,time\n" + "".join("u{},i{},{:g},{}Z\n".format(*row) for row in rows))
    return path

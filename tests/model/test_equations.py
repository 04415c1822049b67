"""The kernels against the equations of docs/model.md, in plain NumPy: one event, from a state that has learned."""

import numpy as np
import pytest

from stream_rec.model import scoring
from stream_rec.model.ranking.popularity import HALF_LIVES
from tests.model.making import START, clusters, events, part, tastes, trained

USER = 7


def plain(record):
    return {name: np.array(record[name], float) for name in record.dtype.names}


def one_rating(**settings):
    """A user, an item and the last eight y, before and after a rating of 5, with the error and the profile."""
    stream = tastes()
    model = trained(stream, events(USER, 300, times=START), **settings)
    met = model.user(USER).history["item"]
    item = np.setdiff1d(np.arange(300), met)[0]
    recent = model.users["recent"][USER, :8].copy()

    def look():
        return plain(model.users[USER]), plain(model.items[item]), model.items["implicit"][recent].astype(float)

    before = u, i, _ = look()
    predicted = model.learn(events(USER, item, 5.0)).predicted[0]
    z = u["factors"] + u["implicit_sum"] / np.sqrt(u["implicit_norm"])
    estimate = u["bias"] + (1 + u["contrast"]) * i["bias"] + i["factors"] @ z
    assert predicted == pytest.approx(np.clip(stream.ratings.mean() + stream.ratings.std() * estimate, 1, 5), abs=1e-4)
    ratings = np.append(stream.ratings, 5.0)
    return before, look(), (5 - ratings.mean()) / ratings.std() - estimate, z


def close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("factors", [3, 16, 40])
def test_korens_step(factors):
    settings = {"bias_rate": 0.02, "factor_rate": 0.03, "bias_penalty": 0.05, "factor_penalty": 0.1}
    (u, i, y), (new_u, new_i, new_y), e, z = one_rating(step="sgd", factors=factors, **settings)
    p, q, w = u["factors"], i["factors"], u["recent_weights"][:8, None] ** 2
    close(new_u["bias"], u["bias"] + 0.02 * (e - 0.05 * u["bias"]))
    close(new_i["bias"], i["bias"] + 0.02 * (e - 0.05 * i["bias"]))
    close(new_u["factors"], p + 0.03 * (e * q - 0.1 * p))
    close(new_i["factors"], q + 0.03 * (e * z - 0.1 * q))
    close(new_y, y + 0.03 * (e * w * q / np.sqrt(u["implicit_norm"]) - 0.1 * y))
    assert np.count_nonzero(new_i["factors"]) == factors


@pytest.mark.parametrize("factors", [3, 16, 40])
def test_the_kalman_step(factors):
    (u, i, y), (new_u, new_i, new_y), e, z = one_rating(factors=factors, corrector=False)
    q, v, w = i["factors"], i["variances"], u["recent_weights"][:8, None] ** 2
    innovation_variance = 0.5 + u["bias_variance"] + i["bias_variance"] + u["contrast_variance"] * i["bias"] ** 2
    innovation_variance += u["factor_variance"] * q @ q + v @ z**2 + 0.15 * new_u["excess_noise"]
    close(new_u["bias"], u["bias"] + u["bias_variance"] * e / innovation_variance)
    close(new_u["contrast"], u["contrast"] + u["contrast_variance"] * i["bias"] * e / innovation_variance)
    close(new_u["factors"], u["factors"] + u["factor_variance"] * q * e / innovation_variance)
    close(new_i["bias"], i["bias"] + i["bias_variance"] * e / innovation_variance)
    close(new_i["factors"], q + v * z * e / innovation_variance)
    close(new_i["variances"], (v - (v * z) ** 2 / innovation_variance) * (1 + (1 - v) / 1600))
    close(new_y, y + 0.03 * e / innovation_variance * w * q / np.sqrt(u["implicit_norm"]))


def plain_terms(model, u, voters):
    """The user's vector, and for every item its share, match, lift and votes, and how often it is drawn."""
    items, shared = model.items, plain(model.shared[0])
    left, totals = 0.5 ** ((shared["clock"] - items["time"])[:, None] / HALF_LIVES), shared["totals"]
    weights, least = shared["mix"] * totals / (totals**2 + 20**2), 0.02 / (totals[-1] + 1)
    assert (shared["usual_totals"] / 8 - totals < 20).all()  # No lull.
    may_trend = items["may_trend"] | (items["popularity"][:, -1] > 2.5)
    unconfirmed = np.outer(np.where(may_trend, 1, 2.5), np.isfinite(HALF_LIVES))
    share = np.maximum(items["popularity"] - unconfirmed, 0) * left @ weights / (weights @ totals) + least
    draws = items["popularity"] * left / (totals + 1) @ shared["mix"] + least
    recent, w = u["recent"].astype(int), u["recent_weights"]
    vector = u["taste"] + w * np.arange(1, 13) ** -0.7 @ (items["context"][recent] + items["target"][recent] / 2)
    vector[0] += 1.5
    votes = np.zeros(len(items))
    for place, source in enumerate(items[recent[:voters]]):
        roots = np.maximum(np.sqrt(source["successor_counts"]) - 0.5, 0)
        np.add.at(
            votes, source["successors"], w[place] / (1 + place) * roots / np.sqrt(min(source["departures"], 300) + 5)
        )
    return vector, np.array([np.log2(share), items["target"] @ vector, np.log2(1 + votes**2 / share), votes]), draws


@pytest.mark.parametrize("ranking_factors", [5, 32])
def test_the_score(ranking_factors):
    model = trained(clusters(), events(USER, 59, times=START + 5), ranking_factors=ranking_factors)
    _, terms, _ = plain_terms(model, plain(model.users[USER]), voters=6)
    blend = model.shared["blend"][0, 0] * (1, 0.7, 1, 1)
    served = scoring.score(model, scoring.query(model, model.user(USER), now=0.0))
    np.testing.assert_allclose(served, blend @ terms / blend[0], atol=1e-3)


def test_the_ranking_step():
    model = trained(clusters(), events([USER, 8], 59, times=START + 5))
    u, old, blend = plain(model.users[USER]), model.items.copy(), model.shared["blend"][0, 0].astype(float)
    item = np.setdiff1d(np.arange(30, 60), model.user(USER).history["item"])[0]
    vector, terms, draws = plain_terms(model, u, voters=3)
    model.learn(events(USER, item, times=START + 5))

    drawn = model._scratch.candidates[: np.count_nonzero(model._scratch.errors)]
    assert drawn[0] == item
    assert len(drawn) > 10
    odds = 2 ** (blend @ terms[:, drawn]) / draws[drawn]
    errors = (np.arange(len(drawn)) == 0) - odds / odds.sum()
    g = errors @ old["target"][drawn]
    close(model.users["taste"][USER], u["taste"] + 0.7 * g / np.sqrt(u["taste_squares"] + g @ g))
    size = 0.7 / np.sqrt(old["target_squares"][item] + errors[0] ** 2 * vector @ vector)
    close(model.items["target"][item], old["target"][item] + size * errors[0] * vector)
    last, w = int(u["recent"][0]), u["recent_weights"][0]
    size = 0.7 / np.sqrt(old["context_squares"][last] + w**2 * g @ g)
    close(model.items["context"][last], old["context"][last] + size * w * g)


def test_popularity_is_the_decayed_count_of_first_meetings():
    stream = events(np.arange(3_000), np.arange(3_000) ** 2 % 7, times=START + 40.0 * (np.arange(3_000) // 2))
    stream = part(stream, slice(2, None))
    model = trained(events([0, 1], 9, times=START), stream)
    for item in set(stream.items.tolist()):
        row = model.items[item]
        ages = row["time"] - stream.times[stream.items == item]
        # An event that the next has yet to confirm counts at the clock's time, 40 s earlier.
        np.testing.assert_allclose(
            row["popularity"][6:], (0.5 ** (ages[:, None] / HALF_LIVES)).sum(axis=0)[6:], rtol=0.01
        )


def test_the_stored_implicit_sum_stays_near_the_true_one():
    stream = tastes(40_000)
    model = trained(stream)
    drifts = []
    for slot in range(400):
        row, history = model.user(slot)
        true = history["weight"] @ model.items["implicit"][history["item"]]
        assert 4 * row["stale_events"][0] < len(history)
        assert row["implicit_norm"][0] == pytest.approx(len(history))
        drifts.append(model.items["factors"] @ (row["implicit_sum"][0] - true) / np.sqrt(len(history)))
    assert np.sqrt(np.mean(np.square(drifts))) < 0.05  # In spreads, of which the noise in a rating is 0.7.

"""Simpler methods on the same events. One with a setting gets the best of several values, chosen in hindsight."""

from collections.abc import Iterator
from typing import Any

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation import page_baselines
from stream_rec.evaluation.counting_baselines import HALF_LIVES, popularity, running_mean
from stream_rec.evaluation.protocol import MethodOutput, Protocol
from stream_rec.evaluation.stream import RATINGS_ONLY
from stream_rec.evaluation.svd_baseline import svd_ratings, svd_scores
from stream_rec.evaluation.transitions_baseline import transitions
from stream_rec.model.batch import Outcome
from stream_rec.model.model import Model

KOREN_RATES = ((0.005, 0.005), (0.02, 0.02), (0.05, 0.02), (0.05, 0.05), (0.1, 0.02))
"""Learning rates to try, as pairs: for the biases, and for the factors."""


def baselines(protocol: Protocol, settings: ModelSettings) -> Iterator[tuple[str, MethodOutput]]:
    """Each baseline that applies to the log, by name."""

    def learner(**changes: Any) -> Outcome:
        return Model(settings.model_copy(update=RATINGS_ONLY | changes), protocol.rating_scale).learn(protocol.events)

    if len(protocol.rated) < len(protocol):
        recent, frequent = page_baselines.own_items(protocol)
        yield "own_most_recent", MethodOutput(pages=recent)
        yield "own_most_frequent", MethodOutput(pages=frequent)
    yield "together", MethodOutput(pages=page_baselines.together(protocol))
    svd = protocol.rank_events(svd_scores(protocol))
    if len(protocol.rated):
        plain = learner(step="kalman", implicit_term=False, contrast=False, corrector=False)
        textbook = (
            MethodOutput(
                learner(step="sgd", implicit_term=True, bias_rate=for_biases, factor_rate=for_factors).predicted
            )
            for for_biases, for_factors in KOREN_RATES
        )
        yield "running_mean", running_mean(protocol)
        yield "biases_only", MethodOutput(plain.baseline)
        yield "biased_mf", MethodOutput(plain.predicted)
        yield "textbook_svdpp", min(textbook, key=lambda answers: protocol.figures(answers).rmse or 0)
        svd = svd._replace(predicted=svd_ratings(protocol, plain.baseline))
    yield "truncated_svd", svd
    yield "most_popular", protocol.rank_events(popularity(protocol, protocol.ranked))
    trending = (protocol.rank_events(popularity(protocol, protocol.ranked, half_life)) for half_life in HALF_LIVES)
    best = max(trending, key=lambda answers: protocol.figures(answers).hit_rate_at_10 or 0)
    yield "trending", best._replace(pages=page_baselines.trending(protocol))
    yield "transitions", protocol.rank_events(transitions(protocol))

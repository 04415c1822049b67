"""A bounded search of a peer's settings, which favours the peer: it picks on the very events that it is scored on."""

import math
from typing import Any

import optuna
from optuna.trial import BaseTrial, FixedTrial

from benchmarks.peers import Peer
from stream_rec.evaluation.protocol import Protocol, StreamFigures, select

SEARCH_EVENTS = 100_000


def best_of(peer: Peer, protocol: Protocol) -> tuple[StreamFigures, dict[str, Any]]:
    """Trials run on the start of the log. On a longer one, the finalists then run on all of it."""
    start = Protocol(select(protocol.events, slice(SEARCH_EVENTS)), protocol.rating_scale)
    results = []

    def loss(figures: StreamFigures) -> float:
        value = -figures.hit_rate_at_10 if peer.ranks else figures.rmse
        return math.inf if math.isnan(value) else value

    def objective(trial: BaseTrial) -> float:
        results.append((start.figures(peer.answer(start, trial)), trial.params))
        return loss(results[-1][0])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=peer.trials // 2 + 1))
    study.enqueue_trial(peer.start)
    study.optimize(objective, n_trials=peer.trials)
    if len(start) < len(protocol):
        finalists = [settings for _, settings in sorted(results, key=lambda result: loss(result[0]))[: peer.finalists]]
        if not peer.ranks and peer.finalists > 1 and peer.start not in finalists:
            finalists[-1] = peer.start  # Factors pay off late, so a short trial undersells the documented settings.
        results = [(protocol.figures(peer.answer(protocol, FixedTrial(settings))), settings) for settings in finalists]
    return min(results, key=lambda result: loss(result[0]))

"""Other libraries, scored by the protocol of `stream-rec evaluate`. Each draws its settings from an Optuna trial.

River and Vowpal Wabbit learn event by event. Surprise and implicit cannot, so they are fitted again at even steps.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import surprise
import vowpalwabbit
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from implicit.utils import ParameterWarning
from optuna.trial import BaseTrial
from river import optim, reco
from scipy.sparse import csr_matrix

from stream_rec.evaluation.counting_baselines import running_mean
from stream_rec.evaluation.protocol import MethodOutput, Protocol
from stream_rec.model.batch import EventBatch

warnings.simplefilter("ignore", ParameterWarning)  # Its cosine model warns of a matrix that it made itself.

SURPRISE_FITS = 16
IMPLICIT_FITS = 32
Scorer = Callable[[np.ndarray], np.ndarray]
"""From the items that a user has met to a score for every item."""


class Peer(NamedTuple):
    answer: Callable[[Protocol, BaseTrial], MethodOutput]
    ranks: bool
    """Whether it is searched for hit rate, and not for RMSE."""
    trials: int
    finalists: int
    """How many of the best trials go on to the whole of a long log."""
    start: dict[str, Any]
    """The first trial: the settings in its documentation, or its defaults."""


def river_baseline(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    rate, penalty = trial.suggest_float("rate", 0.005, 0.15, log=True), trial.suggest_float("l2", 0, 0.2)
    return _through_river(protocol, reco.Baseline(optim.SGD(rate), l2=penalty))


def river_biased_mf(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    model = reco.BiasedMF(
        n_factors=trial.suggest_int("factors", 4, 64, log=True),
        bias_optimizer=optim.SGD(trial.suggest_float("bias_rate", 0.01, 0.08, log=True)),
        latent_optimizer=optim.SGD(trial.suggest_float("rate", 0.005, 0.1, log=True)),
        latent_initializer=optim.initializers.Normal(sigma=trial.suggest_float("sigma", 0.02, 0.2, log=True), seed=0),
        l2_latent=trial.suggest_float("l2", 0, 0.2),
    )
    return _through_river(protocol, model)


def _through_river(protocol: Protocol, model: reco.base.Ranker) -> MethodOutput:
    predicted = []
    for user, item, rating in rating_rows(protocol.events):
        predicted.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    return MethodOutput(np.array(predicted))


def vowpal_wabbit(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    """It learns each rating's distance from the running mean, which spares it a slow start."""
    factors = trial.suggest_int("factors", 2, 32, log=True)
    models = {"adaptive": "", "sgd": "--sgd", "lrq": f"--sgd --lrq ui{factors}", "rank": f"-q ui --rank {factors}"}
    flags = (
        f"{models[trial.suggest_categorical('model', list(models))]} -b 20 --quiet"
        f" --learning_rate {trial.suggest_float('rate', 0.01, 1, log=True)}"
        f" --power_t {trial.suggest_categorical('power_t', [0, 0.1, 0.25, 0.5])}"
        f" --l2 {trial.suggest_float('l2', 1e-10, 1e-3, log=True)}"
    )
    means = running_mean(protocol).predicted
    with tempfile.TemporaryDirectory() as folder:
        examples, predictions = Path(folder, "examples"), Path(folder, "predictions")
        pairs = zip(rating_rows(protocol.events), means.tolist(), strict=True)
        examples.write_text(
            "".join(f"{rating - mean:.4f} |u {user} |i {item}\n" for (user, item, rating), mean in pairs)
        )
        vowpalwabbit.Workspace(arg_list=[*flags.split(), "-d", str(examples), "-p", str(predictions)]).finish()
        return MethodOutput(means + np.loadtxt(predictions))


def surprise_svd(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    model = surprise.SVD(
        n_factors=trial.suggest_int("factors", 8, 100, log=True),
        lr_all=trial.suggest_float("rate", 0.003, 0.02, log=True),
        reg_all=trial.suggest_float("l2", 0.02, 0.2, log=True),
        random_state=0,
    )
    ratings = list(rating_rows(protocol.events))
    predicted = running_mean(protocol).predicted
    for start, stop in protocol.stretches(SURPRISE_FITS + 1)[1:]:
        model.fit(surprise_trainset(ratings[:start], protocol.rating_scale))
        predicted[start:stop] = [model.predict(user, item).est for user, item, _ in ratings[start:stop]]
    return MethodOutput(predicted)


def surprise_trainset(ratings: list[tuple[int, int, float]], scale: tuple[float, float]) -> surprise.Trainset:
    return surprise.Dataset(surprise.Reader(rating_scale=scale)).construct_trainset([(*row, None) for row in ratings])


def implicit_als(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    settings = {
        "factors": trial.suggest_int("factors", 16, 100, log=True),
        "regularization": trial.suggest_float("l2", 0.01, 100, log=True),
        "alpha": trial.suggest_float("alpha", 1, 30, log=True),
    }

    def fit(matrix: csr_matrix) -> Scorer:
        model = AlternatingLeastSquares(**settings, iterations=8, num_threads=1, random_state=0)
        model.fit(matrix, show_progress=False)

        def score(met: np.ndarray) -> np.ndarray:
            row = csr_matrix((np.ones(len(met), np.float32), met, [0, len(met)]), (1, protocol.item_count))
            return model.item_factors @ model.recalculate_user(0, row)

        return score

    return protocol.rank_events(_through_implicit(protocol, trial, fit))


def implicit_cosine(protocol: Protocol, trial: BaseTrial) -> MethodOutput:
    neighbours = trial.suggest_int("neighbours", 20, 400, log=True)

    def fit(matrix: csr_matrix) -> Scorer:
        model = CosineRecommender(K=neighbours, num_threads=1)
        model.fit(matrix.astype(np.float64), show_progress=False)
        return lambda met: np.ones(len(met)) @ model.similarity[met]

    return protocol.rank_events(_through_implicit(protocol, trial, fit))


def _through_implicit(
    protocol: Protocol, trial: BaseTrial, fit: Callable[[csr_matrix], Scorer]
) -> Iterator[np.ndarray]:
    """Users are folded in at every query. It may be shown only their last items, and only the log's last events."""
    last_items = trial.suggest_categorical("last_items", [1, 3, 10, 10_000])
    last_events = trial.suggest_categorical("last_events", [3_000, 30_000, 10_000_000])
    for positions in np.array_split(protocol.ranked, IMPLICIT_FITS):
        past = protocol.first_events[
            slice(*protocol.first_events.searchsorted([positions[0] - last_events, positions[0]]))
        ]
        cells = protocol.events.users[past], protocol.events.items[past]
        score = fit(csr_matrix((np.ones(len(past), np.float32), cells), (protocol.user_count, protocol.item_count)))
        for position in positions:
            yield score(protocol.met_before(position)[-last_items:])


def rating_rows(events: EventBatch) -> Iterator[tuple[int, int, float]]:
    return zip(events.users.tolist(), events.items.tolist(), events.ratings.tolist(), strict=True)


_WHOLE_PAST = {"last_items": 10_000, "last_events": 10_000_000}
PEERS = {
    "river-baseline": Peer(river_baseline, False, 24, 2, {"rate": 0.025, "l2": 0}),
    "river-biased-mf": Peer(
        river_biased_mf, False, 30, 3, {"factors": 10, "bias_rate": 0.025, "rate": 0.05, "sigma": 0.1, "l2": 0}
    ),
    "vowpal-wabbit": Peer(
        vowpal_wabbit, False, 50, 3, {"model": "rank", "factors": 10, "rate": 0.015, "power_t": 0, "l2": 0.001}
    ),
    "surprise-svd": Peer(surprise_svd, False, 6, 1, {"factors": 100, "rate": 0.005, "l2": 0.02}),
    "implicit-als": Peer(implicit_als, True, 7, 1, {"factors": 100, "l2": 0.01, "alpha": 1} | _WHOLE_PAST),
    "implicit-cosine": Peer(implicit_cosine, True, 7, 1, {"neighbours": 20} | _WHOLE_PAST),
}

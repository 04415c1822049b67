"""A bounded search of the learner's settings. It picks on the earlier part of a log and reports on the later part."""

import json
from collections.abc import Mapping
from time import monotonic
from typing import Any, NamedTuple, cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.pages import PAGES
from stream_rec.evaluation.protocol import Protocol, StreamFigures, select
from stream_rec.evaluation.results import LOWER_IS_BETTER, Chart, Results, label
from stream_rec.evaluation.runs import Progress
from stream_rec.evaluation.stream import learner_answers

EARLIER_SHARE = 0.7
FACTOR_COUNTS = (2, 4, 8, 16, 32, 64, 128)
_LEAST_GAIN = 5e-5
"""A smaller one does not show in the table."""
_FACTORS = CategoricalDistribution(FACTOR_COUNTS[2:])
_RATING_SPACES = {
    "kalman": {
        "bias_variance": FloatDistribution(0.02, 1, log=True),
        "factor_variance": FloatDistribution(0.005, 0.3, log=True),
    },
    "sgd": {
        "bias_rate": FloatDistribution(0.002, 0.2, log=True),
        "factor_rate": FloatDistribution(0.002, 0.2, log=True),
        "bias_penalty": FloatDistribution(0.001, 0.3, log=True),
        "factor_penalty": FloatDistribution(0.001, 0.3, log=True),
    },
}
_RANKING_SPACE = {"ranking_rate": FloatDistribution(0.03, 2, log=True)}


class _Goal(NamedTuple):
    figure: str
    factors: str
    """The setting that gives its number of factors."""
    space: Mapping[str, BaseDistribution]

    def value(self, figures: StreamFigures) -> float | None:
        if self.figure != "pages":
            return cast(float | None, getattr(figures, self.figure))
        rates = [rate for page in PAGES if (rate := getattr(figures, page)) is not None]
        return sum(rates) / len(rates) if rates else None

    def loss(self, figures: StreamFigures) -> float:
        return (self.value(figures) or 0) * (1 if self.figure in LOWER_IS_BETTER else -1)


class Tuned(NamedTuple):
    settings: ModelSettings
    results: Results


def tune(protocol: Protocol, start: ModelSettings, trials: int, seconds: float, advance: Progress) -> Tuned:
    """`advance` is called after each pass over the log: at most `trials`, and one for each of `FACTOR_COUNTS`."""
    cut = int(len(protocol) * EARLIER_SHARE)
    earlier = Protocol(select(protocol.events, slice(max(cut, 1))), protocol.rating_scale, protocol.item_data)
    goals = []
    if len(earlier.rated):
        goals.append(_Goal("rmse", "factors", _RATING_SPACES[start.step]))
    if earlier.samples:
        goals.append(_Goal("pages", "ranking_factors", _RANKING_SPACE))
    if not cut or not goals:
        raise StreamRecError("The earlier part of the log has nothing to score. Give a longer log")
    best, done = _search(earlier, start, goals, trials, monotonic() + seconds, advance)

    def later(settings: ModelSettings) -> StreamFigures:
        return protocol.figures(learner_answers(protocol, settings, ("pages", "ranks")), cut)

    before = later(start)
    after = before if best.model_dump() == start.model_dump() else later(best)
    sweep = []
    for count in FACTOR_COUNTS:
        answers = learner_answers(protocol, _changed(best, {goal.factors: count for goal in goals}), ["pages"])
        sweep.append({"Earlier part": protocol.figures(answers, 0, cut), "Later part": protocol.figures(answers, cut)})
        advance(1)
    charts = [
        Chart(
            f"{label(goal.figure)} by number of factors",
            goal.factors,
            FACTOR_COUNTS,
            {part: [goal.value(point[part]) for point in sweep] for part in ("Later part", "Earlier part")},
            log_x=True,
        )
        for goal in goals
    ]
    notes = [
        f"{done} trials on the first {cut:,} events picked the settings. The table is for the events after those.",
        "Settings: " + (", ".join(as_toml(best).splitlines()) or "the defaults"),
    ]
    improved = any(goal.loss(after) < goal.loss(before) - _LEAST_GAIN for goal in goals)
    if after is before:
        notes.append("Nothing better was found: no trial beat the settings that you started from.")
    elif not improved:
        notes.append("Nothing better was found: these settings gain nothing on the later events. Keep your own.")
    details = {"trials": done, "improved": improved, "settings": best.model_dump(exclude_unset=True)}
    rows = {"tuned": after._asdict(), "before": before._asdict()}
    return Tuned(best, Results("Tuning", rows, notes, charts, details))


def as_toml(settings: ModelSettings) -> str:
    """The settings that were given or searched. TOML spells their plain values as JSON does."""
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.model_dump(exclude_unset=True).items())


def _search(
    protocol: Protocol, start: ModelSettings, goals: list[_Goal], trials: int, deadline: float, advance: Progress
) -> tuple[ModelSettings, int]:
    """Ratings and lists have separate settings, so each has its own study, and one run serves a trial of both."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    studies = [optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)) for seed in range(len(goals))]
    spaces = [{goal.factors: _FACTORS, **goal.space} for goal in goals]
    tried: list[tuple[ModelSettings, StreamFigures]] = []

    def run(settings: ModelSettings) -> StreamFigures:
        tried.append((settings, protocol.figures(learner_answers(protocol, settings, ["pages"]))))
        advance(1)
        return tried[-1][1]

    run(start)
    while len(tried) < trials and monotonic() < deadline:
        asked = [study.ask(space) for study, space in zip(studies, spaces, strict=True)]
        rounded = {name: type(value)(f"{value:.3g}") for trial in asked for name, value in trial.params.items()}
        figures = run(_changed(start, rounded))
        for goal, study, trial in zip(goals, studies, asked, strict=True):
            study.tell(trial, goal.loss(figures))
    picked: dict[str, Any] = {}
    for goal, space in zip(goals, spaces, strict=True):
        losses = [goal.loss(figures) for _, figures in tried]
        picked |= tried[losses.index(min(losses))][0].model_dump(include=set(space))
    return _changed(start, picked), len(tried)


def _changed(settings: ModelSettings, changes: Mapping[str, Any]) -> ModelSettings:
    return ModelSettings(**{**settings.model_dump(exclude_unset=True), **changes})

"""Whether a log's ratings and event types suit the live model, and how to send events that it would misread."""

import polars as pl

from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import Rejected, StreamRecError
from stream_rec.logs.reader import Log


def reading_rules(given: EventRules, live: EventRules) -> EventRules:
    """The rules to read a log by: the model's weights, overridden by those that the user gave."""
    return EventRules(**given.model_dump(exclude_unset=True) | {"weights": live.weights | given.weights})


def check_scale(log: Log, live: EventRules) -> None:
    """Raise if consumers would reject some of the log's ratings."""
    low, high = live.rating_scale
    if log.rating_range and not low <= log.rating_range[0] <= log.rating_range[1] <= high:
        (lowest, highest), scale = log.rating_range, f"{low:g}:{high:g}"
        raise StreamRecError(
            f"The log's ratings run from {lowest:g} to {highest:g}, but the model's `rating_scale` is {scale}. "
            f"Nothing was sent. Start the model with --rating-scale {min(low, lowest):g}:{max(high, highest):g} or, if "
            f"those ratings are mistakes, replay with --rating-scale {scale} --skip-bad-rows FILE"
        )


def substitute_types(log: Log, live: EventRules) -> dict[str, str]:
    """A known type to send for each that the model would reject. Each event's own weight keeps its meaning."""
    substitutes = {}
    for name in log.types:
        try:
            live.event_type(name)
        except Rejected:
            substitutes[name] = "click" if log.rules.event_type(name).weight else "impression"
    return substitutes


def as_model_needs(rows: pl.DataFrame, log: Log, live: EventRules) -> pl.DataFrame:
    """Where the log was read with other weights than the model's, each event carries its own."""
    if log.rules.weights == live.weights:
        return rows
    return rows.with_columns(pl.col("type").replace(substitute_types(log, live)), weight=log.meanings(rows)[0])

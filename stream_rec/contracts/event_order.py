"""Giving events times that keep their order.

Who owns a visitor's event depends on whether it came before or after a sign-in. The two are keyed by different ids and
so travel on different partitions, where only their times can tell.
"""

from collections.abc import Iterable, Sequence

from stream_rec.contracts.events import Event
from stream_rec.contracts.times import epoch_seconds

STEP_SECONDS = 1e-6
TIE_SECONDS = 1e-3
"""Kafka's timestamps cannot tell closer times apart."""


def after_ties(time: float, earlier: Iterable[float]) -> float:
    """`time`, moved just past any of `earlier` that it ties with. Those are sign-ins known to come before it."""
    return max((other + STEP_SECONDS for other in earlier if time <= other < time + TIE_SECONDS), default=time)


def stamp_in_order(events: Sequence[Event], now: float) -> None:
    """Give undated events times just before `now`, and separate equal times that have a sign-in between them."""
    sign_ins: dict[str, float] = {}
    for place, event in enumerate(events, 1):
        if (given := event.get("timestamp")) is None:
            event["timestamp"] = now - (len(events) - place) * STEP_SECONDS
        elif (visitor := event.get("anonymous_id")) is not None or sign_ins:
            time = epoch_seconds(given)
            named = [str(event["user_id"])] if visitor is None else [str(event["user_id"]), str(visitor)]
            moved = after_ties(time, [sign_ins[name] for name in named if name in sign_ins])
            if moved != time:
                event["timestamp"] = moved
            if visitor is not None:
                sign_ins[str(visitor)] = moved

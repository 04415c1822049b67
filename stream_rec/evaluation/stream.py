"""The live learner on a log: each event is predicted, and then learned."""

from itertools import pairwise

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.protocol import TOP, MethodOutput, Protocol, select
from stream_rec.model import scoring
from stream_rec.model.model import Model
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.ranking import Ranking

RATINGS_ONLY = {"ranking_factors": 0, "transitions": False}
"""Settings that skip the work which no predicted rating depends on."""


def learner_answers(protocol: Protocol, settings: ModelSettings, lists: bool = True) -> MethodOutput:
    """Without `lists`, no top tens are made, which leaves out coverage."""
    model = Model(settings, protocol.rating_scale)
    ranked = np.zeros(len(protocol), bool)
    ranked[protocol.ranked] = True
    predicted, ranks, shown = [], [], [np.empty(0, np.int32)]
    for start, stop in pairwise([0, *(protocol.listed.tolist() if lists else []), len(protocol)]):
        outcome = model.learn(select(protocol.events, slice(start, stop)), ranked[start:stop])
        predicted.append(outcome.predicted)
        ranks.append(outcome.ranks)
        if stop < len(protocol):
            user = int(protocol.events.users[stop])
            shown.append(choose_items(Ranking(top_ten_query(Snapshot(model), user, protocol.met_before(stop)))).items)
    return MethodOutput(
        np.concatenate(predicted), np.concatenate(ranks)[ranked], np.concatenate(shown) if lists else None
    )


def top_ten_query(snapshot: Snapshot, user: int, met: np.ndarray) -> ListQuery:
    """A query for the ten best items that the user has not met, even if their events no longer hide them."""
    model = snapshot.model
    known = model.user(user) if user < len(model.users) else scoring.new_user(model)
    return ListQuery(snapshot, known, TOP, excluded=met, include_seen=True)

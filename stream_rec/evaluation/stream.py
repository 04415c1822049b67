"""The live learner on a log: each event is predicted, and then learned."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.pages import TOP, Sample
from stream_rec.evaluation.protocol import MethodOutput, Protocol, select
from stream_rec.model import scoring
from stream_rec.model.model import Model
from stream_rec.model.named_items import NamedItems
from stream_rec.query.list_query import NO_ITEMS, ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot, Snapshots
from stream_rec.query.strategies.ranking import Ranking
from stream_rec.query.strategies.similar import Similar

RATINGS_ONLY = {"ranking_factors": 0, "transitions": False, "train_reranker": False}
"""Settings that skip the work which no predicted rating depends on."""
Measure = Literal["pages", "ranks", "coverage"]


def new_items(protocol: Protocol, settings: ModelSettings) -> NamedItems:
    """Those of a model that has learned no event yet."""
    items = NamedItems(Model(settings, protocol.rating_scale))
    if protocol.item_data:
        items.admit(protocol.item_data.ids)
        items.put(protocol.item_data.catalog)
    return items


def learner_answers(
    protocol: Protocol, settings: ModelSettings, measures: Collection[Measure] = ("pages", "ranks", "coverage")
) -> MethodOutput:
    """Predicted ratings, and the lists and ranks that these measures need."""
    items = new_items(protocol, settings)
    model, ranked = items.model, np.zeros(len(protocol), bool)
    ranked[protocol.ranked] = "ranks" in measures
    samples = protocol.samples if "pages" in measures else []
    for_coverage = [Sample(at, "discovery", NO_ITEMS) for at in protocol.listed.tolist() if "coverage" in measures]

    snapshots, outcomes, lists, learned = Snapshots(items), [], {}, 0
    for number, sample in sorted(enumerate(samples + for_coverage), key=lambda numbered: numbered[1].position):
        if sample.position > learned:
            part, learned = slice(learned, sample.position), sample.position
            outcomes.append(model.learn(select(protocol.events, part), ranked[part]))
        lists[number] = _top_ten(snapshots.current(), protocol, sample)
    outcomes.append(model.learn(select(protocol.events, slice(learned, None)), ranked[learned:]))
    shown = [lists.pop(number) for number in range(len(samples), len(lists))]
    return MethodOutput(
        np.concatenate([outcome.predicted for outcome in outcomes]),
        np.concatenate([outcome.ranks for outcome in outcomes])[ranked] if "ranks" in measures else None,
        np.concatenate(shown) if shown else None,
        lists,
    )


def _top_ten(snapshot: Snapshot, protocol: Protocol, sample: Sample) -> np.ndarray:
    model, user = snapshot.model, int(protocol.events.users[sample.position])
    query = ListQuery(snapshot, scoring.new_user(model), TOP, float(protocol.events.times[sample.position]))
    if sample.page == "product_page":
        query.anchors = [sample.anchor]
        return choose_items(Similar(query)).items
    if user < len(model.users):
        query.user = model.user(user)
    query.include_seen = False if sample.page == "discovery" else None
    return choose_items(Ranking(query)).items

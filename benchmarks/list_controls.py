"""What `diversity`, `novelty` and `exploration` cost in hit rate, and what they buy, on real logs.

Events are learned in time order. After the first fifth, an evenly spaced sample of those whose item is new to their
user is first put to the service's own list-making code. An item that the model does not know yet is a miss.
"""

import argparse

import numpy as np

from benchmarks.real_logs import protocol_of
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.pages import evenly_spaced
from stream_rec.evaluation.protocol import select
from stream_rec.model import scoring
from stream_rec.model.model import Model
from stream_rec.model.top import unit_rows
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.ranking import Ranking

CONTROLS = {
    "none": {},
    **{
        f"`{control}` {amount}": {control: amount}
        for control, amounts in (
            ("diversity", (0.2, 0.5, 0.8)),
            ("novelty", (0.2, 0.5, 0.8)),
            ("exploration", (0.02, 0.1)),
        )
        for amount in amounts
    },
}


def describe(model, listed):
    """The mean cosine between the list's items, and the mean of their counts of events."""
    directions = unit_rows(scoring.similarity_vectors(model, listed))
    return (directions @ directions.T)[np.triu_indices(len(listed), 1)].mean(), model.items["events"][listed].mean()


def measure(name, count):
    protocol = protocol_of(name)
    events = protocol.events
    model = Model(ModelSettings(), protocol.rating_scale)
    figures, learned = {label: [] for label in CONTROLS}, 0
    for place in evenly_spaced(protocol.ranked, count).tolist():
        model.learn(select(events, slice(learned, place)))
        learned, slot, snapshot = place, int(events.users[place]), Snapshot(model)
        user = model.user(slot) if slot < len(model.users) else scoring.new_user(model)
        seed = f"{slot}:{user.row['events'][0]}:None"  # As in the service.
        for label, control in CONTROLS.items():
            listed = choose_items(
                Ranking(ListQuery(snapshot, user, 10, events.times[place], seed=seed, **control))
            ).items
            figures[label].append((events.items[place] in listed, *describe(model, listed)))
    return {label: np.mean(rows, axis=0) for label, rows in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=["ml-1m", "movietweetings"])
    parser.add_argument("--lists", type=int, default=10_000, help="How many events to sample from each log.")
    given = parser.parse_args()
    results = {name: measure(name, given.lists) for name in given.logs}
    print("| Control |" + "".join(f" Hit rate at 10, {name} | Likeness | Popularity |" for name in results))
    print("|---|" + "--:|" * 3 * len(results))
    for label in CONTROLS:
        print(
            f"| {label} |" + "".join(" {:.3f} | {:.2f} | {:,.0f} |".format(*each[label]) for each in results.values())
        )


if __name__ == "__main__":
    main()

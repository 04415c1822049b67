"""What `diversity`, `novelty` and `exploration` cost in hit rate, and what they buy, on real logs.

Events are learned in time order. After the first fifth, an evenly spaced sample of those whose item is new to their
user is first put to the service's own list-making code. An item that the model does not know yet is a miss.
"""

import argparse

import numpy as np

from benchmarks.real_logs import protocol_of
from stream_rec.config.settings import Settings
from stream_rec.contracts.requests import ListRequest
from stream_rec.evaluation.protocol import evenly_spaced, select
from stream_rec.model import scoring
from stream_rec.query.lists import Asker, make_list
from stream_rec.query.live.model import Snapshot
from stream_rec.query.live.variants import Plan
from stream_rec.store.commit.feed import Changes
from stream_rec.store.connection import Store
from stream_rec.store.items import field_groups
from stream_rec.store.items.cache import ItemCache

PLAIN = Plan(None, "ranking", diversity=0, novelty=0, exploration=0)
PLANS = {
    "none": PLAIN,
    **{
        f"`{control}` {amount}": PLAIN._replace(**{control: amount})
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
    vectors = scoring.similarity_vectors(model, listed)
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (directions @ directions.T)[np.triu_indices(len(listed), 1)].mean(), model.items["events"][listed].mean()


def measure(name, count):
    protocol = protocol_of(name)
    events = protocol.events
    item_cache = ItemCache(
        Store(Settings(rating_scale=protocol.rating_scale))
    )  # Never refreshed, so no Redis is needed.
    model, snapshot = item_cache.model, Snapshot(item_cache)
    model.changes.keep_journal()
    figures, learned = {label: [] for label in PLANS}, 0
    for place in evenly_spaced(protocol.ranked, count).tolist():
        past = select(events, slice(learned, place))
        item_cache.admit(
            item_cache.items.unknown(map(str, range(len(item_cache.items), past.items.max(initial=0) + 1)), ())[0]
        )
        model.learn(past)
        snapshot.update(Changes(groups=field_groups.of_items(model.changes.changed_items())))
        model.changes.settle()
        learned, slot = place, int(events.users[place])
        asker = Asker(model.user(slot) if slot < len(model.users) else scoring.new_user(model), True)
        for label, plan in PLANS.items():
            items = make_list(snapshot, ListRequest(user_id=slot), plan, asker)["items"]
            listed = np.array([int(item["item_id"]) for item in items], np.int32)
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
    for label in PLANS:
        print(
            f"| {label} |" + "".join(" {:.3f} | {:.2f} | {:,.0f} |".format(*each[label]) for each in results.values())
        )


if __name__ == "__main__":
    main()

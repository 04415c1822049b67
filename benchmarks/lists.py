"""Lists where a site shows them, beside the best simple baseline, and recall on the papers' sequences of purchases."""

import argparse

import numpy as np

from benchmarks.shop_logs import LOGS, SEQUENCES, items_of, leave_last_out, with_catalog
from stream_rec import Recommender
from stream_rec.config.model import ModelSettings
from stream_rec.contracts.type_bits import PURCHASE
from stream_rec.evaluation import page_baselines
from stream_rec.evaluation.pages import PAGES, TOP
from stream_rec.evaluation.protocol import MethodOutput, select
from stream_rec.evaluation.results import label
from stream_rec.evaluation.stream import learner_answers, new_items
from stream_rec.logs.embedding import Embedder
from stream_rec.model import scoring
from stream_rec.query.list_query import ListQuery
from stream_rec.query.pipeline import choose_items
from stream_rec.query.snapshot import Snapshots
from stream_rec.query.strategies.bought_together import BoughtTogether


def pages(protocol):
    """Our figures, and for each page and for sameness the best baseline's."""
    ours = protocol.figures(learner_answers(protocol, ModelSettings(), ["pages"]))
    tried = [page_baselines.trending(protocol), *page_baselines.own_items(protocol), page_baselines.together(protocol)]
    others = [protocol.figures(MethodOutput(pages=lists)) for lists in tried]
    return ours, {name: max(getattr(each, name) or 0 for each in others) for name in (*PAGES, "sameness")}


def bought_together(protocol):
    """The product page's measure, for a log of purchases."""
    items, lists, learned = new_items(protocol, ModelSettings()), {}, 0
    snapshots = Snapshots(items)
    for number, sample in enumerate(protocol.samples):
        if sample.page == "product_page":
            items.model.learn(select(protocol.events, slice(learned, sample.position)))
            query = ListQuery(snapshots.current(), scoring.new_user(items.model), TOP, anchors=[sample.anchor])
            lists[number], learned = choose_items(BoughtTogether(query)).items, sample.position
    return protocol.figures(MethodOutput(pages=lists))


def recall(name, items):
    earlier, last = leave_last_out(name)
    model = Recommender()
    model.put_items(items)
    model.learn(earlier)
    pairs = last.select("user_id", "item_id").iter_rows()
    return np.mean([item in dict(model.recommend(user, TOP, include_seen=False)) for user, item in pairs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=[*LOGS, *SEQUENCES])
    parser.add_argument("--embed", metavar="MODEL", help="Also measure the sequences with this model's embeddings.")
    given = parser.parse_args()
    for name in given.logs:
        if name in SEQUENCES:
            ways = {"no catalogue": [], "its catalogue": items_of(name)}
            if given.embed:
                ways["embeddings too"] = list(Embedder(given.embed).fill(items_of(name)))
            print(
                f"{name}, recall at 10:",
                ", ".join(f"{recall(name, items):.4f} with {way}" for way, items in ways.items()),
            )
            continue
        ours, best = pages(protocol := with_catalog(name))
        for figure, baseline in best.items():
            own = getattr(ours, figure)
            print(f"{name}, {label(figure).lower()}: {own:.3f}, baseline {baseline:.3f}, ratio {own / baseline:.2f}")
        if (protocol.events.types & PURCHASE).all():
            found = bought_together(protocol)
            print(f"{name}, bought together: {found.product_page:.3f}, sameness {found.sameness:.3f}")


if __name__ == "__main__":
    main()

"""What genres gain on the first ratings of a film: the same stream with the catalogue loaded first, and without it."""

import numpy as np

from benchmarks.real_logs import path_of
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.protocol import rating_errors
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.reader import read_log
from stream_rec.model.model import Model

STAGES = {"1st": (1, 1), "2nd to 5th": (2, 5), "6th to 20th": (6, 20), "All": (1, np.inf)}


def places_within(items):
    """1 for each item's first event, 2 for its second, and so on."""
    order = np.argsort(items, kind="stable")
    places = np.empty(len(items), int)
    places[order] = 1 + np.arange(len(items)) - np.searchsorted(items[order], items[order])
    return places


def load_genres(model, path, item_ids):
    indices = {item_id: index for index, item_id in enumerate(item_ids)}
    genres = {}
    for film in read_catalog(path):
        if film["item_id"] in indices:
            tags = [genres.setdefault(genre, len(indices) + len(genres)) for genre in film.get("categories") or ()]
            model.catalog.describe_item(indices[film["item_id"]], tags)


def main():
    print("| Log | A film's ratings | Count | RMSE without genres | With genres |\n|---|---|---|---|---|")
    for name in ("ml-1m", "movietweetings"):
        log = read_log([path_of(name)])
        events, _, item_ids = log.arrays()
        bare, described = (Model(ModelSettings(), log.rating_scale) for _ in range(2))
        load_genres(described, path_of(name).with_name("movies.dat"), item_ids)
        predictions, places = (
            [model.learn(events).predicted for model in (bare, described)],
            places_within(events.items),
        )
        for stage, (first, last) in STAGES.items():
            chosen = (first <= places) & (places <= last)
            errors = [rating_errors(predicted[chosen], events.ratings[chosen])[0] for predicted in predictions]
            print(f"| {name} | {stage} | {chosen.sum():,} | {errors[0]:.4f} | {errors[1]:.4f} |")


if __name__ == "__main__":
    main()

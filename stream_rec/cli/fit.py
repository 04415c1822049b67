import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import FORMATS, read_and_describe, with_log_options
from stream_rec.cli.measuring import EPOCHS, Epochs
from stream_rec.cli.options import MODEL_FLAGS, RULE_FLAGS, AsJson, with_settings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings, StoredSettings


@with_settings(*MODEL_FLAGS, *RULE_FLAGS, need="store")
@with_log_options
def fit(
    settings: Settings,
    log_options: LogOptions,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[LOG]...", help=FORMATS)] = None,
    epochs: Epochs = EPOCHS,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Add a log to a model that has learned events.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train for several epochs on the stored events and on a log, and store the result for consumers to go on from."""
    from stream_rec.retraining.fit import Retraining, check_replaceable
    from stream_rec.store.connection import BULK_SECONDS, Store
    from stream_rec.store.figures.totals import read_figures
    from stream_rec.store.manifest import Manifest

    with closing(Store(settings, BULK_SECONDS)) as store:
        if paths and not overwrite:
            check_replaceable(store)
        # What the user does not name stays as it is stored, so that producers' events are still accepted.
        manifest, log = (store.manifest() or Manifest(settings=StoredSettings())).amended(settings), None
        if paths:
            # The log's ratings are checked against the scale only if the user gave one. Otherwise the scale widens to
            # fit them.
            named = EventRules.model_fields.keys() - ({"rating_scale"} - settings.model_fields_set)
            log = read_and_describe(paths, log_options, EventRules(**manifest.settings.model_dump(include=named)))
            low, high = manifest.settings.rating_scale
            if log.rating_range and not low <= log.rating_range[0] <= log.rating_range[1] <= high:
                ends = (*log.rating_scale, *((low, high) if read_figures(store).events_learned else ()))
                manifest = manifest.amended(settings.model_copy(update={"rating_scale": (min(ends), max(ends))}))
        retraining = Retraining(store, manifest, log)
        events, users, items, losses = retraining.install(retraining.train(epochs))

    counts = {"events": events, "users": users, "items": items, "rejected": log.rejected if log else 0}
    scale = manifest.settings.rating_scale
    if as_json:
        print(json.dumps({**counts, "rating_scale": scale, "loss_by_epoch": losses}))
        return
    for epoch, loss in enumerate(losses, 1):
        print(f"Epoch {epoch:>3}  training RMSE {loss:.4f}")
    stored = "Stored a model of {events:,} events, {users:,} users and {items:,} items".format(**counts)
    print("{}, for ratings on the scale {:g}:{:g}".format(stored, *scale))

import atexit
import gc
import json
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import LogPaths, read_and_describe, with_log_options
from stream_rec.cli.measuring import EPOCHS, Catalog, Epochs, check_report, print_results, read_item_data, write_report
from stream_rec.cli.options import RULE_FLAGS, AsJson, with_settings
from stream_rec.cli.progress import progress_bar
from stream_rec.config.model import ModelSettings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.results import LEARNER
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings


@with_settings(*RULE_FLAGS)
@with_log_options
def evaluate(
    settings: Settings,
    log_options: LogOptions,
    paths: LogPaths,
    catalog: Catalog = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with curves.")] = None,
    baselines: Annotated[bool, typer.Option(help="Score simpler methods on the same events.")] = True,
    folds: Annotated[
        int | None, typer.Option(min=2, max=100, metavar="K", help="Cross-validate the batch fit instead.")
    ] = None,
    epochs: Epochs = EPOCHS,
) -> None:
    """Score the live learner on a log, with no servers."""
    # Garbage collection over Numba's many objects, at import and at exit, would take a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from stream_rec.evaluation.protocol import Protocol
    from stream_rec.evaluation.runs import evaluate_folds, evaluate_stream

    if catalog and folds:
        raise StreamRecError("--folds does not use a catalogue. Leave out --catalog or --folds")
    if report:
        check_report(report, paths)
    log = read_and_describe(paths, log_options, settings.subset(EventRules))
    events, user_ids, item_ids = log.arrays()
    item_data = read_item_data(catalog, item_ids, log_options)
    model_settings = settings.subset(ModelSettings)
    with progress_bar("Evaluating", folds) as advance:
        if folds:
            results = evaluate_folds(events, log.rating_scale, model_settings, folds, epochs, baselines, advance)
        else:
            results = evaluate_stream(Protocol(events, log.rating_scale, item_data), model_settings, baselines, advance)
    if as_json:
        counts = {"events": log.events, "users": len(user_ids), "items": len(item_ids), "rejected": log.rejected}
        scale = {"rating_scale": log.rating_scale if log.rating_range else None}
        others = {name: row for name, row in results.rows.items() if name != LEARNER}
        print(json.dumps({**counts, **scale, **results.rows[LEARNER], **results.details, "baselines": others}))
    else:
        print_results(results)
    if report:
        write_report(report, results, log.summary())

import json
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import LogPaths, read_and_describe, with_log_options
from stream_rec.cli.measuring import (
    Catalog,
    check_output,
    check_report,
    print_results,
    read_item_data,
    write,
    write_report,
)
from stream_rec.cli.options import RULE_FLAGS, AsJson, with_settings
from stream_rec.cli.progress import progress_bar
from stream_rec.config.model import ModelSettings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings


@with_settings(*RULE_FLAGS)
@with_log_options
def tune(
    settings: Settings,
    log_options: LogOptions,
    paths: LogPaths,
    catalog: Catalog = None,
    output: Annotated[Path, typer.Option(metavar="FILE.toml", help="The settings to write.")] = Path("tuned.toml"),
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page of plots.", show_default="beside the settings")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the settings file if it exists.")] = False,
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="Most settings to try.")] = 30,
    seconds: Annotated[float, typer.Option(min=0, help="Start no trial after this long.")] = 300,
    as_json: AsJson = False,
) -> None:
    """Search the learner's settings on a log, and write the best as a file for --config."""
    from stream_rec.evaluation import tuning
    from stream_rec.evaluation.protocol import Protocol

    check_output(output, [*paths, *filter(None, [catalog])])
    if output.exists() and not overwrite:
        raise StreamRecError(f"{output} exists. Name another file with --output, or pass --overwrite")
    report = report or output.with_suffix(".html")
    if report.resolve() == output.resolve():
        raise StreamRecError(f"The settings and the page cannot both go to {output}")
    check_report(report, paths)
    log = read_and_describe(paths, log_options, settings.subset(EventRules))
    events, _, item_ids = log.arrays()
    protocol = Protocol(events, log.rating_scale, read_item_data(catalog, item_ids, log_options))
    with progress_bar("Tuning", trials + len(tuning.FACTOR_COUNTS)) as advance:
        best, results = tuning.tune(protocol, settings.subset(ModelSettings), trials, seconds, advance)
    if as_json:
        print(json.dumps({**results.details, **results.rows}))
    else:
        print_results(results)
    write(output, tuning.as_toml(best))
    write_report(report, results, log.summary())

from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.log_options import FORMATS, Rate, Speed, read_and_describe, with_log_options
from stream_rec.cli.options import RULE_FLAGS, with_settings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings


@with_settings("host", "port", *RULE_FLAGS)
@with_log_options
def demo(
    settings: Settings,
    log_options: LogOptions,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[LOG]...", help=FORMATS)] = None,
    rate: Rate = None,
    speed: Speed = None,
) -> None:
    """Run a throwaway stack, fed by a log or by a generated shop, and print the page's address."""
    from stream_rec.local.demo import GENERATED_NOTE, feed_generated_shop, run_demo

    if not paths:
        print(GENERATED_NOTE)
        run_demo(settings.model_copy(update={"page_note": GENERATED_NOTE}), feed_generated_shop)
        return

    from stream_rec.logs.replay.events import Pace, replay_log

    pace = Pace(rate, speed)
    log = read_and_describe(paths, log_options, settings.subset(EventRules))
    run_demo(
        settings.model_copy(update={"rating_scale": log.rating_scale}),
        lambda local, stop: replay_log(log, local, pace, stop=stop),
    )

import sys
from contextlib import closing
from typing import Annotated

import typer

from stream_rec.cli.log_options import LogPaths, Rate, Speed, Wait, with_log_options
from stream_rec.cli.options import MODEL_FLAGS, RULE_FLAGS, with_settings
from stream_rec.cli.progress import progress_bar
from stream_rec.contracts.event_rules import EventRules
from stream_rec.logs.options import LogOptions
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS, *RULE_FLAGS, need="learn")
@with_log_options
def replay(
    settings: Settings,
    log_options: LogOptions,
    paths: LogPaths,
    rate: Rate = None,
    speed: Speed = None,
    wait: Wait = False,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Send a log though some of its rows would be learned again.")
    ] = False,
) -> None:
    """Send a log in time order. Each row is learned once, however often you run this."""
    from stream_rec.kafka.topics import Topics
    from stream_rec.logs.reader import read_log
    from stream_rec.logs.replay.compatibility import reading_rules
    from stream_rec.logs.replay.events import Pace, live_rules, replay_log
    from stream_rec.store.connection import Store

    pace = Pace(rate, speed)
    with closing(Store(settings)) as store, closing(Topics(settings)) as topics:
        topics.ensure(settings.topics[0], "Write")  # A wrong address should not wait for a long log to be read.
        rules = reading_rules(settings.subset(EventRules), live_rules(settings, store))
    with progress_bar("Reading") as advance:
        log = read_log(paths, log_options, rules, advance)
    print(*log.summary(), sep="\n", file=sys.stderr)
    with progress_bar("Sending", log.events) as advance:
        result = replay_log(log, settings, pace, wait=wait, allow_overlap=allow_overlap, on_progress=advance)
    print(f"{result.sent:,} events sent, {result.already_learned:,} already learned, {log.rejected:,} bad rows skipped")

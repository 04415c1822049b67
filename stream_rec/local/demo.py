"""A throwaway stack with something to look at."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path

from pydantic_core import to_json

from stream_rec.contracts.events import Event
from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.local import shop, shop_catalog
from stream_rec.local.serving import learning
from stream_rec.service import server
from stream_rec.settings import Settings
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.writing.writer import Writer

log = logging.getLogger(__name__)

EventSource = Callable[[Settings, threading.Event], object]
"""Sends events until it has no more, or until the `threading.Event` is set."""

GENERATED_NOTE = "Demo: this shop and its shoppers are generated. Each shopper's id names the taste planted in them."
_TICK_SECONDS = 0.1
_EVENTS_A_TICK = 100
_BRISK_TICKS = 1_200
"""Two minutes at up to 1,000 events a second, to see the model learn, and then 20 a second, to keep memory small."""


def run_demo(settings: Settings, feed: EventSource) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="stream-rec-demo-") as folder,
        learning(settings.model_copy(update={"data_dir": Path(folder)})) as (local, registry),
    ):
        stop = threading.Event()
        feeder = threading.Thread(target=_feed, args=(feed, local, stop), name="feeder")
        feeder.start()
        try:
            print(f"Page:     http://{local.host}:{local.port}/")
            print(f"Kafka:    {local.kafka}, topic {local.topics[0]}")
            print(f"Commands: stream-rec status --data-dir {folder}")
            print("Ctrl-C stops the demo and deletes its data.", flush=True)
            server.run(local, registry)
        finally:
            stop.set()
            feeder.join()


def feed_generated_shop(settings: Settings, stop: threading.Event) -> None:
    with closing(Store(settings)) as store, closing(Writer(settings, store)) as writer:

        def send(events: Iterable[Event]) -> None:
            writer.write([(str(event["user_id"]).encode(), to_json(event)) for event in events])

        commands = [(each["item_id"], {"command": "put_item", "item": each}) for each in shop_catalog.catalog()]
        commands += [(each["name"], {"command": "put_scenario", "scenario": each}) for each in shop_catalog.SCENARIOS]
        if not read_figures(store).events_learned:  # Otherwise this is a second start, after Redis was away.
            writer.write([(str(key).encode(), to_json(command)) for key, command in commands])
            past = shop.past_events()
            for start in range(0, len(past), _EVENTS_A_TICK):  # A large batch is learned a partition at a time.
                send(past[start : start + _EVENTS_A_TICK])
        live, ticks = shop.events(), 0
        while not stop.wait(_TICK_SECONDS):
            ticks += 1
            send(islice(live, _EVENTS_A_TICK if ticks < _BRISK_TICKS else 2))


def _feed(feed: EventSource, settings: Settings, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            feed(settings, stop)
            return
        except Unavailable:  # Redis is starting again. A replay goes on from what was learned.
            stop.wait(1)
        except StreamRecError as error:
            log.error("The demo's stream has stopped. %s", error)
            return

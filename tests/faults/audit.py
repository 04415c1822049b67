"""What Redis must hold after a log, worked out with none of the consumer's code, and the comparison."""

import json
import math
from collections import Counter, defaultdict
from contextlib import closing, suppress

from confluent_kafka import OFFSET_BEGINNING

from consumers.dead_letters.queue import DeadLetterQueue
from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Topics
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.users.reads import scan_records, unpack_rows
from stream_rec.store.users.records import id_of
from tests.harness import eventually
from tests.pipeline.stored import read_user


def topic_messages(settings):
    with closing(Topics(settings, 30)) as topics:
        return list(topics.read(dict.fromkeys(topics.partitions(settings.topics[0]), OFFSET_BEGINNING)))


def topic_ends(settings):
    """Waits out a broker that is just coming back."""

    def ask():
        with suppress(StreamRecError):
            return topics.ends(topics.partitions(settings.topics[0]))

    with closing(Topics(settings)) as topics:
        return eventually(ask)


def await_caught_up(settings):
    with closing(Store(settings, 30)) as store:
        store.wait_for(topic_ends(settings), 180)


def await_learned(settings, events):
    """The totals are committed with the users, and the items follow."""
    with closing(Store(settings, 30)) as store:
        eventually(lambda: read_figures(store).events_learned >= events)
        eventually(lambda: stored_counts(store)[1].total() >= events)


def await_progress(settings, partitions):
    """Until each of the first `partitions` has had a message learned that it does not hold yet."""
    ends, topic = topic_ends(settings), settings.topics[0]
    with closing(Store(settings, 30)) as store:
        store.wait_for({(topic, number): ends.get((topic, number), 0) + 1 for number in range(partitions)}, 180)


def stored_counts(store):
    """The number of events of each user, and of each item, by id."""
    item_cache, users = ItemCache(store), {}
    item_cache.refresh()
    for chunk in scan_records(store):
        keys, rows = unpack_rows(item_cache, chunk)
        users |= zip((id_of(chunk[key]).decode() for key in keys), rows["events"].tolist(), strict=True)
    return Counter(users), Counter(
        {item: item_cache.model.items["events"][row] for item, row in item_cache.items.by_id.items()}
    )


def audit_topic(settings, traffic, committed=()):
    """Audit Redis and the dead letters against a topic that holds this traffic and these committed transactions."""
    values = [message.value() for message in topic_messages(settings)]
    assert not Counter([*traffic.acknowledged, *committed]) - Counter(values), "the broker lost a message"
    assert not Counter(values) - Counter([*traffic.sent, *committed]), "a message was doubled, or read though aborted"
    with closing(DeadLetterQueue(settings)) as box:
        letters = Counter(letter.value.encode() for letter in box.read())
    assert letters == Counter(value for value in values if not value.endswith(b"}"))
    return audit(settings, values)


def audit(settings, values):
    """Assert that every history, item count and total is that of these message values. Return the events checked."""
    histories, item_counts, seen_ids, totals = defaultdict(dict), Counter(), set(), Counter()
    for value in values:
        if not value.endswith(b"}"):
            totals["rejected"] += 1
            continue
        event = json.loads(value)
        if "event_id" in event:
            if event["event_id"] in seen_ids:
                totals["skipped"] += 1
                continue
            seen_ids.add(event["event_id"])
        totals["learned"] += 1
        item_counts[event["item_id"]] += 1
        histories[event["user_id"]].setdefault(event["item_id"], []).append(event)

    with closing(Store(settings, 30)) as store:
        figures, item_cache = read_figures(store), ItemCache(store)
        item_cache.refresh()
        stored_totals = {name: getattr(figures, f"events_{name}") for name in ("learned", "rejected", "skipped")}
        assert Counter(stored_totals) == totals, f"stored {stored_totals}, sent {dict(totals)}"
        assert figures.users == len(histories)
        assert stored_counts(store)[1] == item_counts
        for user_id, history in histories.items():
            user = read_user(item_cache, user_id)
            stored = sorted(
                (
                    item_cache.items.id(entry["item"]),
                    entry["count"],
                    None if math.isnan(entry["rating"]) else entry["rating"],
                )
                for entry in user.history
            )
            assert stored == sorted((item, len(own), _last_rating(own)) for item, own in history.items()), user_id
            assert user.row["events"] == sum(map(len, history.values()))
    return totals["learned"]


def _last_rating(events):
    rated = [(event["timestamp"], event["rating"]) for event in events if "rating" in event]
    return max(rated)[1] if rated else None

"""The same messages give the same histories, erasures and catalogue, however they are batched and interleaved, and
whichever shards lose their last commits meanwhile."""

import math
import random
from collections import Counter, defaultdict
from contextlib import closing
from itertools import permutations

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from consumers.dead_letters.queue import DeadLetterQueue
from stream_rec.errors import Unavailable
from stream_rec.model.item_names import item_keys
from stream_rec.store.commit import working_copy
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.items.parts import are_deleted
from stream_rec.store.keys import SHARDS
from tests.faults.audit import stored_counts
from tests.pipeline.driving import START, new_group, on_topic
from tests.pipeline.messages import click, erase, put_item, put_user, rating, sign_in
from tests.pipeline.stored import all_details, keys_in, read_attributes, read_user, stored_items

COOKIES, PEOPLE, ITEMS = ["cookie-1", "cookie-2"], ["ana", "ben", "cy"], ["a", "b", "c"]
PARTITIONS = 4

users, items = st.sampled_from(COOKIES * 2 + PEOPLE), st.sampled_from(ITEMS)
events = st.one_of(
    st.builds(click, users, items, type=st.sampled_from(["view", "view", "purchase", "dislike"])),
    st.builds(rating, users, items, st.integers(1, 5)),
)
sign_ins = st.one_of(
    st.builds(sign_in, st.sampled_from(PEOPLE), st.sampled_from(COOKIES)),
    st.builds(click, st.sampled_from(PEOPLE), items, anonymous_id=st.sampled_from(COOKIES)),
    st.just(sign_in("ana", "cy")),  # Two accounts are merged.
)
item_fields = st.fixed_dictionaries(
    {}, optional={"title": st.sampled_from("xy"), "available": st.booleans(), "categories": st.lists(items, max_size=1)}
)
commands = st.one_of(
    st.builds(erase, st.sampled_from(COOKIES + PEOPLE * 2)),
    st.builds(put_user, users, city=st.sampled_from(["Oslo", "Rome", None])),
    st.builds(lambda item, fields: put_item(item, **fields), items, item_fields),
    st.builds(lambda item: {"command": "delete_item", "id": item}, items),
)
kinds = st.sampled_from([events, events, events, sign_ins, commands])


def expected(messages):
    """What the messages mean when they are taken one by one, worked out with none of the consumer's code."""
    histories, attributes, catalog, erased_at = defaultdict(list), {}, {}, {}
    ends = defaultdict(list)

    def give(user, event):
        """An event follows the first sign-in or erasure of its user that is later than itself."""
        heir = next((heir for time, heir in ends[user] if time >= event[0]), user)
        if heir == user:
            histories[user].append(event)
        elif heir:
            give(heir, event)

    for time, message in enumerate(messages, START):
        command = message.get("command")
        if command == "put_item":
            catalog.setdefault(message["item"]["item_id"], {}).update(message["item"], deleted=False)
        elif command == "delete_item":
            catalog[message["id"]] = {"deleted": True}
        elif command == "put_user":
            attributes[message["user"]["user_id"]] = message["user"]["attributes"]["city"]
        elif command == "delete_user":
            histories[message["id"]], attributes[message["id"]], erased_at[message["id"]] = [], None, time
            ends[message["id"]].append((time, None))
        else:
            user = message["user_id"]
            if message.get("type") != "impression":
                histories[user].append((time, message))
            if visitor := message.get("anonymous_id"):
                ends[visitor].append((time, user))
                for event in histories.pop(visitor, []):
                    give(user, event)
                attributes[visitor] = None
    return histories, attributes, catalog, erased_at


@pytest.fixture(scope="module")
def base(servers):
    settings = servers.new_model()
    with closing(DeadLetterQueue(settings)) as letters:
        yield settings, letters


def learn(base, batches):
    """Commit the batches into a new model, and return what is stored."""
    with new_group(*base) as group:
        for number, messages in enumerate(batches):
            group.commit(messages)
            group.merge([number % 2] * (number % 3 == 0))
        group.merge()
        return stored_in(group.store)


def stored_in(store):
    """Of a deleted item, a history shows nothing."""
    item_cache, histories, cities = stored_items(store.settings), {}, {}
    for name in COOKIES + PEOPLE:
        user = read_user(item_cache, name)
        histories[name] = {
            item_cache.items.id(entry["item"]): {field: entry[field] for field in ("count", "time", "rating", "weight")}
            for entry in (user.history if user else ())
        }
        cities[name] = read_attributes(item_cache, name).get("city"), user.row["events"][0] if user else 0
    erasures = sorted(details.erased_at for details in all_details(store.settings) if details.erased_at)
    catalog = {item_cache.items.id(row): entry for row, entry in item_cache.catalog.items()}
    deleted = {item for item, is_deleted in zip(ITEMS, are_deleted(store, item_keys(ITEMS)), strict=True) if is_deleted}
    assert read_figures(store).items == len(item_cache.items.by_id)
    return histories, cities, catalog, erasures, deleted


def interleaved(messages, chance):
    """Batches in which each partition keeps its order, and nothing else does."""
    queues = [[message for message in messages if message.partition() == number] for number in range(PARTITIONS)]
    order = [message.partition() for message in messages]
    if chance.random() < 0.5:
        chance.shuffle(order)
    else:
        order.sort(key=chance.sample(range(PARTITIONS), PARTITIONS).index)
    mixed, size = [queues[partition].pop(0) for partition in order], chance.choice([1, 1, 2, 5, 1_000])
    return [mixed[start : start + size] for start in range(0, len(mixed), size)]


def keyed_topic(messages, keyed, chance):
    homes = {name: chance.randrange(PARTITIONS) for name in COOKIES + PEOPLE + ITEMS}
    named = (message.get("user") or message.get("item") or message for message in messages)
    keys = [next(fields[name] for name in ("user_id", "id", "item_id") if name in fields) for fields in named]
    return on_topic(messages, [homes[key] if keyed else chance.randrange(PARTITIONS) for key in keys])


any_messages = st.lists(kinds.flatmap(lambda kind: kind), min_size=8, max_size=30)
quickly = hypothesis_settings(max_examples=60, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


@quickly
@given(any_messages, st.booleans(), st.integers())
def test_any_batches_and_any_interleaving_give_one_result(base, messages, keyed, seed):
    topic = keyed_topic(messages, keyed, chance := random.Random(seed))
    result = learn(base, interleaved(topic, chance))
    np.testing.assert_equal(result, learn(base, [[message] for message in topic]))
    check(result, messages)


def learn_through_faults(group, topic, chance, monkeypatch):
    """Consumers crash between any two shards' scripts, and once some shards go back to an earlier moment."""
    store, run_scripts = group.store, working_copy.run_scripts

    def crash_halfway(store, scripts, writes=True):
        if writes and chance.random() < 0.15:
            run_scripts(store, {shard: script for shard, script in scripts.items() if chance.random() < 0.5})
            raise Unavailable
        return run_scripts(store, scripts, writes)

    def dump(shard):
        return {
            key: store.call(shard, "DUMP", key) for key in keys_in(store, shard) if not key.endswith(("lease", "turn"))
        }

    earlier, lost = [], [shard for shard in range(SHARDS) if chance.random() < 0.4]
    monkeypatch.setattr(working_copy, "run_scripts", crash_halfway)
    while True:
        starts = group.restart()
        unread = [message for message in topic if message.offset() >= starts.get(message.partition(), 0)]
        try:
            for messages in interleaved(unread, chance):
                if not earlier or chance.random() < 0.1:
                    earlier.append({shard: dump(shard) for shard in lost})
                group.commit(messages)
                group.merge([member for member in (0, 1) if chance.random() < 0.3])
            group.merge()
        except Unavailable:
            continue
        if not lost:
            return
        for shard, dumped in chance.choice(earlier).items():
            restoring = [("RESTORE", key, 0, value) for key, value in dumped.items()]
            store.run({shard: [("UNLINK", *keys_in(store, shard)), *restoring]})
        lost = []


@quickly
@given(any_messages, st.booleans(), st.integers())
def test_crashes_and_lost_commits_change_nothing(base, messages, keyed, seed):
    topic = keyed_topic(messages, keyed, chance := random.Random(seed))
    with new_group(*base, seed) as group, pytest.MonkeyPatch.context() as monkeypatch:
        learn_through_faults(group, topic, chance, monkeypatch)
        check(stored_in(group.store), messages)
        figures = read_figures(group.store)
    assert figures.events_learned + figures.events_skipped == sum("user_id" in message for message in messages)


@quickly
@given(st.lists(st.tuples(users, items, st.integers(0, 2)), min_size=8, max_size=30), st.integers())
def test_an_items_count_follows_whichever_copy_of_an_event_its_user_counts(base, sent, seed):
    topic = keyed_topic(
        [click(user, item, event_id=number) for user, item, number in sent], False, chance := random.Random(seed)
    )
    with new_group(*base, seed) as group, pytest.MonkeyPatch.context() as monkeypatch:
        learn_through_faults(group, topic, chance, monkeypatch)
        assert stored_counts(group.store) == tuple(Counter(each[at] for each in set(sent)) for at in (0, 1))
        assert read_figures(group.store)[:3] == (len(set(sent)), 0, len(sent) - len(set(sent)))


def check(result, messages):
    histories, cities, catalog, erasures, deleted = result
    own_events, attributes, entries, erased_at = expected(messages)
    assert deleted == {item for item, entry in entries.items() if entry["deleted"]}
    for name, history in histories.items():
        shown = [event for _, event in sorted(own_events[name]) if event["item_id"] not in deleted]
        assert {item: entry["count"] for item, entry in history.items()} == Counter(event["item_id"] for event in shown)
        ratings = {item: entry["rating"] for item, entry in history.items() if not math.isnan(entry["rating"])}
        assert ratings == {event["item_id"]: event["rating"] for event in shown if "rating" in event}
        assert cities[name] == (attributes.get(name), len(own_events[name]))
    assert erasures == sorted(erased_at.values())
    assert {item: (entry.title, list(entry.categories), entry.available) for item, entry in catalog.items()} == {
        item: (entry.get("title"), entry.get("categories", []), entry.get("available", True))
        for item, entry in entries.items()
        if item not in deleted
    }


def counts(result):
    return {name: {item: entry["count"] for item, entry in own.items()} for name, own in result[0].items() if own}


@pytest.mark.parametrize("size", [1, 2, 100])
def test_within_a_partition_the_order_settles_equal_times(base, size):
    cookie = COOKIES[0]
    messages = [
        click(cookie, "a"),
        sign_in("ana", cookie),
        click(cookie, "b"),
        sign_in("ben", cookie),
        click(cookie, "c"),
    ]
    messages += [click("cy", "a"), erase("cy"), click("cy", "b"), erase("cy"), click("cy", "c")]
    topic = on_topic(messages, [0] * len(messages), seconds_apart=0)
    result = learn(base, [topic[start : start + size] for start in range(0, len(topic), size)])
    assert counts(result) == {"ana": {"a": 1}, "ben": {"b": 1}, cookie: {"c": 1}, "cy": {"c": 1}}


@pytest.mark.parametrize("partitions", [[0, 0, 0], [0, 1, 2]], ids=["keyed", "no key"])
@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1], [1, 2, 0]])
def test_an_erasure_takes_events_from_a_fast_clock(base, partitions, order):
    topic = on_topic([click("ana", "a", timestamp=START + 200), erase("ana"), click("ana", "b")], partitions)
    in_order = topic if len(set(partitions)) == 1 else [topic[place] for place in order]
    assert counts(learn(base, [[message] for message in in_order])) == {"ana": {"b": 1}}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_sign_in_that_is_sent_after_its_visitors_erasure_gets_nothing_back(base, order):
    cookie = COOKIES[0]
    topic = on_topic([click(cookie, "a"), erase(cookie), sign_in("ana", cookie, timestamp=START + 0.5)], range(3))
    assert counts(learn(base, [[topic[place]] for place in order])) == {}


def test_an_erasure_from_a_slow_clock_takes_all_before_it_in_its_partition(base):
    topic = on_topic([click("ana", "a"), put_user("ana", city="Oslo"), erase("ana")], [0] * 3, seconds_apart=-1)
    result = learn(base, [topic])
    assert (counts(result), result[1]["ana"]) == ({}, (None, 0))


def test_a_history_with_many_repeats_is_still_divided_exactly(base):
    cookie = COOKIES[0]
    before, after = ([click(cookie, item) for _ in range(times) for item in "ab"] for times in (400, 15))
    topic = on_topic([*before, sign_in("ana", cookie), *after], [0] * 800 + [1] + [0] * 30)
    result = learn(base, [topic[:800] + topic[801:], topic[800:801]])
    assert counts(result) == {"ana": {"a": 400, "b": 400}, cookie: {"a": 15, "b": 15}}


def test_a_visitor_named_in_every_event_keeps_its_users_apart(base):
    cookie = COOKIES[0]
    visits = [
        [click(cookie, item), *[sign_in(user, cookie)] * 1_500]
        for user, item in (("ana", "a"), ("ben", "b"), ("ana", "c"))
    ]
    messages = [message for visit in visits for message in visit]
    topic = on_topic(messages, [(COOKIES + PEOPLE).index(message["user_id"]) for message in messages])
    by_partition = [[message for message in topic if message.partition() == number] for number in (2, 3, 0)]
    assert counts(learn(base, by_partition)) == {"ana": {"a": 1, "c": 1}, "ben": {"b": 1}}


def test_visitors_that_name_each_other_lose_nothing(base):
    messages = [click("ana", "a"), sign_in("ben", "ana"), sign_in("ana", "ben"), click("ana", "b", timestamp=START)]
    result = counts(learn(base, [[message] for message in on_topic(messages, range(4))]))
    assert sum(map(Counter, result.values()), Counter()) == {"a": 1, "b": 1}

"""Catalogue changes, attributes, sign-in and erasure, as they reach Redis."""

import time

import pytest

from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.harness import changed, consuming, eventually, send
from tests.pipeline.messages import click, erase, put_item, put_user
from tests.pipeline.stored import all_details, contents, history, read_attributes, stored_ids, stored_user


def test_a_put_changes_only_the_fields_that_it_names(stack):
    updates = [{"title": "Tent", "categories": ["Camping"], "expires_at": "2031-01-01T00:00:00Z"}, {"available": False}]
    for update in updates:
        send(stack, [{"command": "put_item", "item": {"item_id": 7} | update}])
    send(stack, [put_user("u", city="Oslo", plan="free"), put_user("u", plan=None, age=30)])
    item_cache, _ = stored_user(stack, "u")
    assert item_cache.catalog[item_cache.items.index("7")][:5] == ("Tent", ("Camping",), False, 1924992000, False)
    assert read_attributes(item_cache, "u") == {"city": "Oslo", "age": 30}


def test_an_expiry_in_the_year_9999_survives_other_changes(stack):
    expiries = []
    for fields in ({"expires_at": "9999-12-31T00:00:00Z"}, {"title": "Tent"}):
        send(stack, [put_item("tent", **fields)])
        expiries.append(stored_user(stack, "u")[0].catalog[0].expires_at)
    assert expiries[0] == expiries[1] > 9e10


def test_setting_an_attribute_again_leaves_it_in_the_model(stack):
    send(stack, [put_user("u", **dict.fromkeys("abcdef", "x"))])
    tags = stored_user(stack, "u")[1].row["tags"].tolist()
    for update in ({"a": "x"}, {"f": "x", "b": "x"}, {"new": "x"}):
        send(stack, [put_user("u", **update)])
        assert stored_user(stack, "u")[1].row["tags"].tolist() == tags


def test_a_user_keeps_the_attributes_that_were_set_last(stack):
    for update in ({f"a{number}": 1 for number in range(64)}, {"a0": 2}, {"new": 1}):
        send(stack, [put_user("u", **update)])
    item_cache, _ = stored_user(stack, "u")
    assert read_attributes(item_cache, "u").keys() == {
        "new",
        *(f"a{number}" for number in range(64)),
    } - {"a1"}


def test_deleted_items_leave_the_count_and_a_put_brings_them_back(stack):
    counts = []
    for message in (
        click("u", "i"),
        {"command": "delete_item", "id": "i"},
        click("u", "i"),
        {"command": "put_item", "item": {"item_id": "i"}},
    ):
        send(stack, [message])
        counts.append(read_figures(Store(stack)).items)
    assert counts == [1, 0, 0, 1]


@pytest.mark.parametrize("restart", [False, True])
def test_an_erased_user_leaves_nothing_readable_and_old_events_do_not_bring_them_back(settings, restart):
    user, before = "secret-name", time.time() - 60
    late = [click(user, "late", timestamp=before), click(user, "undated", undated=True)]
    with consuming(settings):
        send(settings, [click(user, item, event_id=f"secret-{item}") for item in range(200)])
        send(settings, [put_user(user, email="secret-address"), click(user, 1, rating=99), click("other", 1)])
        assert "secret-name" in repr(contents(settings))
        send(settings, [erase(user)])
        if not restart:
            send(settings, late)
    with consuming(settings):
        if restart:
            send(settings, late)
        everything = contents(settings, but=("meta",))
        assert "secret" not in repr(everything)
        assert (stored_ids(settings), "pages" in everything) == (["other"], False)
        send(settings, [click(user, "new")])
    assert history(settings, user) == {"new": 1}


def test_an_erasure_between_events_of_one_batch(settings):
    send(settings, [click("u", item) for item in range(100)] + [put_user("u", city="Oslo"), erase("u")], wait=False)
    ends = send(settings, [click("u", "after"), click("gone", 1), erase("gone")], wait=False)
    with consuming(settings):
        Store(settings).wait_for(ends, 180)
    assert (history(settings, "u"), history(settings, "gone")) == ({"after": 1}, None)
    assert (stored_ids(settings), "Oslo" in repr(contents(settings))) == (["u"], False)


def test_signing_in_moves_the_visitors_history_to_the_user(stack):
    send(stack, [click("cookie", "a"), click("cookie", "a"), click("cookie", "b"), click("u", "b")])
    send(stack, [click("u", "c", anonymous_id="cookie"), click("u", "d", anonymous_id="cookie")])
    assert (history(stack, "u"), history(stack, "cookie")) == ({"a": 2, "b": 2, "c": 1, "d": 1}, None)
    item_cache, _ = stored_user(stack, "u")
    assert item_cache.model.items["events"].sum() == 6


def test_idle_users_expire(settings):
    with consuming(changed(settings, idle_user_days=30)):
        send(settings, [click("idle", "i", timestamp=time.time() - 31 * 86_400), click("active", "i")])
        eventually(lambda: history(settings, "idle") is None)
    assert (len(contents(settings)["users"]), read_figures(Store(settings)).users) == (1, 1)
    assert history(settings, "active") == {"i": 1}


def test_old_sign_ins_expire_with_idle_users(settings):
    with consuming(changed(settings, idle_user_days=30)):
        old = click("idle", "i", anonymous_id="old", timestamp=time.time() - 31 * 86_400)
        send(settings, [old, click("active", "i", anonymous_id="new")])
        eventually(lambda: sum(bool(details.visitor) for details in all_details(settings)) == 1)
        send(settings, [click("new", "late", timestamp=time.time() - 60)])
    assert history(settings, "active") == {"i": 1, "late": 1}

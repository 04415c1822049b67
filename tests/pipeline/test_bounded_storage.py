"""A catalogue that turns over for ever, and visitors who come once, take no more room than they must."""

import time
import uuid

import pytest

from consumers.upkeep import item_sweeper
from stream_rec.store.admin.backup import back_up
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.items import cache
from tests.harness import consuming, eventually, send
from tests.pipeline.messages import click, put_item
from tests.pipeline.stored import contents, history, stored_bytes, stored_items
from tests.service.serving import serving


def delete(item):
    return {"command": "delete_item", "id": item}


@pytest.fixture
def sweeping(monkeypatch):
    monkeypatch.setattr(item_sweeper, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(item_sweeper, "_UNCHANGED_SECONDS", 0)


def test_deleted_items_leave_only_tombstones_in_redis_in_backups_and_in_processes(settings, monkeypatch, tmp_path):
    caches, reset = set(), cache.ItemCache._reset
    monkeypatch.setattr(cache.ItemCache, "_reset", lambda own, *given: (caches.add(own), reset(own, *given)))
    monkeypatch.setattr(cache, "_SPARE_ROWS", 500)
    store = Store(settings)
    with consuming(settings), serving(settings) as api:
        send(settings, [put_item(f"live-{n}", title=f"Live {n}") for n in range(100)] + [click("u", "live-1")])
        before = stored_bytes(store, ["names", "items", "catalog", "stamps"])
        for first in range(0, 5_000, 1_000):
            items = [f"passing-{n}" for n in range(first, first + 1_000)]
            send(settings, [put_item(item, title=f"The {item}") for item in items] + [click("u", items[0])])
            assert len(api.ids("recommendations", user_id="u", n=200)) == 200
            send(settings, list(map(delete, items)))
        send(settings, [click("other", "passing-7"), delete("never-known")])
        assert {item.partition("-")[0] for item in api.ids("trending", n=200)} == {"live"}
        assert api.ids("recommendations", user_id="u", candidates=["passing-7", "unheard-of"]) == ["unheard-of"]
        assert max(len(each.model.items) for each in caches) < 700
    assert (read_figures(store).items, len(stored_items(settings).items)) == (100, 100)
    assert stored_bytes(store, ["names", "items", "catalog", "stamps"]) < 1.5 * before
    assert stored_bytes(store, ["deleted"]) < 100 * 5_000
    back_up(store, tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_size < 400_000


def test_a_users_events_on_a_deleted_item_are_theirs_again_when_it_returns(stack):
    send(stack, [click("u", "tent"), click("u", "tent"), delete("tent")])
    send(stack, [click("u", "stove")])
    assert history(stack, "u") == {"stove": 1}
    send(stack, [put_item("tent", title="Tent")])
    assert history(stack, "u") == {"tent": 2, "stove": 1}


def test_tags_that_no_item_has_are_dropped(sweeping, stack):
    for turn in range(3):
        send(stack, [put_item("tent", categories=[f"{turn}-{n}-{at}" for at in range(64)]) for n in range(50)])
    eventually(lambda: len(contents(stack)["names"]) == 5)
    assert list(stored_items(stack).items.by_tag) == [f"category:2-49-{at}" for at in range(4)]


def test_an_item_that_expired_long_ago_is_deleted_and_stays_so_until_it_is_put(sweeping, stack):
    days_ago = {"old": 31, "recent": 29, "coming": -1}
    send(stack, [put_item(item, expires_at=time.time() - days * 86_400) for item, days in days_ago.items()])
    eventually(lambda: read_figures(Store(stack)).items == 2)
    send(stack, [click("u", "old")])
    assert stored_items(stack).items.by_id.keys() == {"recent", "coming"}
    send(stack, [put_item("old", title="Back")])
    assert "old" in stored_items(stack).items.by_id


def test_a_visitor_with_one_event_and_an_event_id_is_small(stack):
    send(stack, [click(f"regular-{n % 50}", n % 200) for n in range(2_000)])
    before, visitors = stored_bytes(Store(stack)), 20_000
    send(stack, [click(str(uuid.UUID(int=n)), n % 200, event_id=str(uuid.UUID(int=n))) for n in range(visitors)])
    assert (stored_bytes(Store(stack)) - before) / visitors < 550

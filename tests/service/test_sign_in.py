"""Sign-ins and erasures over HTTP, live and after a rebuild from the topic."""

import time

import pytest

from consumers.learning import transfers
from stream_rec.store.connection import Store
from tests.harness import changed, consuming, eventually
from tests.pipeline.messages import click, sign_in
from tests.pipeline.stored import all_details, empty_redis
from tests.service.serving import serving


def met(api, user):
    return {entry["item_id"]: entry["events"] for entry in api.get("users", user_id=user)["history"]}


@pytest.mark.parametrize("fields", [{}, {"timestamp": "2026-01-01T10:00:00Z"}], ids=["no times", "equal times"])
def test_two_people_sign_in_on_one_device_within_one_post(api, fields):
    for n in range(25):
        cookie, ana, ben = f"cookie-{n}", f"ana-{n}", f"ben-{n}"
        visit = [click(cookie, "a"), sign_in(ana, cookie), click(cookie, "b"), click(cookie, "a"), sign_in(ben, cookie)]
        api.post("events", [event | fields for event in (*visit, click(cookie, "c"))])
        assert [met(api, user) for user in (ana, ben, cookie)] == [{"a": 1}, {"a": 1, "b": 1}, {"c": 1}]


def test_a_late_event_goes_to_the_user_and_not_to_one_who_was_erased(api):
    before = time.time() - 60
    api.post("events", [sign_in("ana", "hers"), sign_in("ben", "his")])
    api.delete("users", user_id="ben")
    api.post("events", [click(cookie, "late", timestamp=before) for cookie in ("hers", "his")])
    assert [met(api, user) for user in ("ana", "hers", "ben", "his")] == [{"late": 1}, {}, {}, {}]


@pytest.mark.parametrize("batch_size", [7, 100_000])
def test_a_rebuild_brings_no_erased_person_back_and_keeps_the_others(settings, batch_size):
    def check():
        assert [met(api, f"user-{n}") for n in range(200)] == [{}] * 100 + [{"a": 1, "b": 1, "c": 1}] * 100
        assert not any(api.get("users", user_id=f"cookie-{n}")["known_user"] for n in range(200))

    with serving(settings) as api:
        with consuming(settings):
            api.post("events", [click(f"cookie-{n}", item) for n in range(200) for item in "ab"])
            api.post("events", [click(f"user-{n}", "c", anonymous_id=f"cookie-{n}") for n in range(200)])
            for n in range(100):
                api.delete("users", user_id=f"user-{n}")
            check()
        ends = Store(settings).offsets()
        empty_redis(settings)
        with consuming(changed(settings, batch_size=batch_size)):
            Store(settings).wait_for(ends, 180)
        check()


def test_held_events_are_dropped_once_all_partitions_are_past_them(api, stack, monkeypatch):
    monkeypatch.setattr(transfers, "HOLD_SECONDS", 3)
    monkeypatch.setattr(transfers, "RECEIPT_SECONDS", 6)
    api.post("events", [click("cookie", item) for item in range(100)] + [sign_in("ana", "cookie")])
    assert [len(details.visitor.held) for details in all_details(stack) if details.visitor] == [100]
    eventually(lambda: all(details.first_expiry() is None for details in all_details(stack)))
    assert (len(all_details(stack)), len(met(api, "ana"))) == (1, 100)

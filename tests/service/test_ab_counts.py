"""A/B counts belong to one test, and come back in a rebuild."""

import time

from stream_rec.store.connection import Store
from tests.harness import changed, consuming, run
from tests.pipeline.stored import empty_redis
from tests.service.serving import serving

FIRST = {"control": {}, "new": {"strategy": "trending"}}
SECOND = {"control": {}, "new": {"diversity": 0.5}}


def show_lists(settings, users):
    """Return the status after each of so many users was shown a list."""
    with serving(settings) as api:
        lists = {user: api.get("recommendations", user_id=user)["list_id"] for user in range(users)}
        api.post(
            "events",
            [
                {"user_id": user, "item_id": "i", "type": "impression", "list_id": list_id}
                for user, list_id in lists.items()
            ],
        )
        return api.get("status")


def impressions(test):
    return sum(tally["impressions"] for tally in test["variants"].values())


def test_each_test_has_its_own_counts_and_start(stack):
    first = show_lists(changed(stack, variants=FIRST), 30)
    between = time.time()
    second = show_lists(changed(stack, variants=SECOND), 20)
    assert (impressions(first), impressions(second)) == (30, 20)
    assert first["test"]["started_at"] < between < second["test"]["started_at"] + 0.001
    assert second["other_tests"] == [first["test"] | {"variants": first["variants"]}]
    assert f"A/B test {second['test']['id']}, since" in run("status", settings=stack).stdout

    wider = show_lists(changed(stack, variants=SECOND | {"new": {"diversity": 0.5, "share": 9}}), 5)
    again = show_lists(changed(stack, variants=FIRST, test_name="spring"), 7)
    assert (wider["test"], impressions(wider), impressions(again)) == (second["test"], 25, 7)


def test_a_rebuild_gives_the_same_counts(settings):
    with consuming(settings):
        show_lists(changed(settings, variants=FIRST), 30)
        before = show_lists(changed(settings, variants=SECOND), 20)
    ends = Store(settings).offsets()
    empty_redis(settings)
    with consuming(settings), serving(settings) as api:
        Store(settings).wait_for(ends, 180)
        after = api.get("status")
    assert impressions(after) == 20
    assert [after[name] for name in ("variants", "test", "other_tests")] == [
        before[name] for name in ("variants", "test", "other_tests")
    ]

"""However the events of a real log reach the model, it learns about the same."""

import numpy as np
import pytest

from stream_rec.logs.reader import read_log
from stream_rec.model.batch import Outcome
from tests.model.consumers import Group
from tests.model.making import START, events, hit_rate, later_part, part, rmse, trained


@pytest.fixture(scope="module")
def stream(real_logs):
    return read_log([real_logs / "ml-1m" / "ratings.dat"]).arrays()[0]


@pytest.fixture(scope="module")
def alone(stream):
    return trained().learn(stream, later_part(stream))


def assert_near(stream, outcome, alone, in_rmse, in_hit_rate):
    """Each bound is the measured loss, plus about 0.0003 in RMSE and half a percent of the hit rate."""
    assert rmse(stream, outcome.predicted) < rmse(stream, alone.predicted) + in_rmse
    assert hit_rate(outcome.ranks) > hit_rate(alone.ranks) * (1 - in_hit_rate)


@pytest.mark.parametrize(
    ("consumers", "commit_every", "in_rmse", "in_hit_rate"),
    [(2, 3_000, 0.0014, 0.016), (4, 2_000, 0.0022, 0.019), (8, 1_000, 0.0027, 0.036)],
)
def test_several_consumers(stream, alone, consumers, commit_every, in_rmse, in_hit_rate):
    group = Group(consumers, stream.items.max() + 1)
    assert_near(stream, group.learn(stream, commit_every, later_part(stream)), alone, in_rmse, in_hit_rate)
    assert (group.store.items["events"] == np.bincount(stream.items)).all()


def test_a_restart_halfway(stream, alone):
    before, after, half, ranked = trained(), trained(), len(stream.users) // 2, later_part(stream)
    first = before.learn(part(stream, slice(half)), ranked[:half])
    after.changes.rebase(np.arange(len(before.items)), before.items)
    after.changes.rebase_shared(before.shared)
    after.load_users(np.arange(len(before.users)), before.users, *before.user_table.item_histories())
    second = after.learn(part(stream, slice(half, None)), ranked[half:])
    assert_near(stream, Outcome(*map(np.concatenate, zip(first, second, strict=True))), alone, 0.0001, 0.003)


def test_a_backlog_that_comes_in_long_runs_of_one_partition(stream, alone):
    partition, place = stream.users % 4, np.zeros(len(stream.users), int)
    for each in range(4):
        place[partition == each] = np.arange((partition == each).sum())
    order = np.lexsort((partition, place // 10_000))
    shuffled = part(stream, order)
    outcome = trained().learn(shuffled, later_part(stream)[order])
    assert_near(stream, Outcome(*(column[order.argsort()] for column in outcome)), alone, 0.0001, 0.018)


def test_a_backfill_after_one_live_event(stream, alone):
    outcome = trained(events(7_000, 0, times=START)).learn(stream, later_part(stream))
    assert_near(stream, outcome, alone, 0.0003, 0.141)

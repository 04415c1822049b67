from collections import Counter

import pytest

from stream_rec.config.serving import ServingSettings
from stream_rec.contracts.requests import ListRequest
from stream_rec.query.hashing import stable_fraction
from stream_rec.query.variants import VariantSplit


def arms(**shares):
    split = VariantSplit(ServingSettings(variants={name: {"share": share} for name, share in shares.items()}))
    return [split.arm(str(user), ListRequest(), {}).name for user in range(10_000)]


def test_users_are_split_by_the_shares():
    assert Counter(arms(a=1, b=3, c=6)) == pytest.approx({"a": 1000, "b": 3000, "c": 6000}, abs=150)


def test_the_hash_is_the_same_in_every_process_and_release():
    assert stable_fraction("ana") == pytest.approx(0.14491278)


def test_the_order_of_the_settings_does_not_matter():
    assert arms(a=1, b=2) == arms(b=2, a=1)


def test_raising_a_share_moves_nobody_out_of_it():
    assert all(after == "b" for before, after in zip(arms(a=9, b=1), arms(a=5, b=5), strict=True) if before == "b")


def test_a_visitor_with_no_id_is_outside_the_test():
    assert VariantSplit(ServingSettings(variants={"a": {}, "b": {}})).arm(None, ListRequest(), {}).name is None

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.model.state.merge import merge_items, merge_shared
from tests.model.consumers import Group
from tests.model.making import START, events, is_finite, part, tastes, trained

EVENTS = st.lists(
    st.tuples(
        st.integers(0, 5),
        st.integers(0, 7),
        st.sampled_from([np.nan, 1.0, 3.5, 5.0]),
        st.sampled_from([-100.0, 0.0, 0.3, 1.0, 100.0]),
        st.sampled_from([0.0, START - 3_600, START, START + 300]),
    ),
    min_size=1,
    max_size=25,
).map(lambda rows: events(*zip(*rows, strict=True)))


def forked(*common):
    models = trained(*common), trained(*common)
    for model in models:
        model.catalog.describe_item(0, [8])
        model.changes.keep_journal()
    return models


def rebase(ours, theirs):
    ours.changes.rebase(np.arange(len(theirs.items)), theirs.items)
    ours.changes.rebase_shared(theirs.shared)
    return ours.items.tobytes(), ours.shared.tobytes()


@settings(max_examples=60)
@given(EVENTS, EVENTS, EVENTS)
def test_any_merge_is_exact_in_counts_finite_and_repeatable(common, own, other):
    ours, theirs = forked(common)
    ours.learn(own)
    theirs.learn(other)
    once = rebase(ours, theirs)
    assert rebase(ours, theirs) == once
    met = np.concatenate([common.items, own.items, other.items])
    assert ours.items["events"].tolist() == np.bincount(met, minlength=9).tolist()
    assert ours.shared["events"] == len(met)
    assert is_finite(ours)
    assert all((ours.items[field] > 0).all() for field in ("variances", "bias_variance", "plain_variance"))
    for row in ours.items["successors"]:
        assert len(set(row[row >= 0])) == (row >= 0).sum()
    ours.roll_back()
    assert (ours.items.tobytes(), ours.shared.tobytes()) == (theirs.items.tobytes(), theirs.shared.tobytes())


def test_no_field_loses_either_sides_change():
    """A field without a rule would keep the stored value."""
    stream = tastes(12_000, items=40)
    ours, _ = forked(part(stream, slice(1_000)))
    base = ours.items.copy(), ours.shared.copy()
    ours.catalog.describe_item(1, [8])
    ours.catalog.describe_item(41, [])
    ours.learn(part(stream, slice(1_000, None)))
    base = np.concatenate([base[0], ours.items[40:]]), base[1]
    for merge, changed, old in zip((merge_items, merge_shared), (ours.items, ours.shared), base, strict=True):
        for merged in (merge(changed, old, old), merge(old, old, changed)):
            for field in old.dtype.names:
                np.testing.assert_allclose(merged[field], changed[field], rtol=1e-3, atol=1e-4, err_msg=field)


def test_evidence_on_a_bias_adds_up_as_if_learned_in_turn():
    common, first, second = tastes(), events(500 + np.arange(30), 3, 5.0), events(600 + np.arange(30), 3, 5.0)
    ours, theirs = forked(common)
    start = ours.items["bias"][3]
    ours.learn(first)
    theirs.learn(second)
    rebase(ours, theirs)
    in_turn = trained(common, first, second).items[3]
    assert abs(ours.items["bias"][3] - in_turn["bias"]) < 0.15 * abs(in_turn["bias"] - start)
    np.testing.assert_allclose(ours.items["popularity"][3], in_turn["popularity"], rtol=0.05)


def test_both_sides_transitions_are_kept():
    ours, theirs = forked(events(0, [1, 2]))
    ours.learn(events(1, [1, 3]))
    theirs.learn(events([2, 2, 3, 3], [1, 4, 1, 2]))
    rebase(ours, theirs)
    row = ours.items[1]
    counts = dict(zip(row["successors"].tolist(), row["successor_counts"].round().tolist(), strict=True))
    assert counts == {2: 2, 3: 1, 4: 1, -1: 0}


def test_many_consumers_on_one_hot_item_do_not_overshoot():
    ratings = np.random.default_rng(0).choice([4.0, 5.0], 100_000) - 2 * (np.arange(100_000) % 2)
    stream = events(np.arange(100_000), np.arange(100_000) % 2, ratings, times=START + np.arange(100_000))
    outcome = Group(16, 2).learn(stream, commit_every=1_000)
    assert np.abs(outcome.predicted[50_000::2] - 4.5).mean() < 0.15

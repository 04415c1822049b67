"""Histories, the journal and all else that the store relies on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_rec
from stream_rec.model.state.history import PAGE_ENTRIES
from stream_rec.model.state.rows import ENTRY
from tests.model.making import START, clusters, events, part, tastes, trained


def test_a_user_with_twenty_items_is_small():
    model = trained()
    assert model.user_table.dtype.itemsize + 20 * ENTRY.itemsize <= 1_480


def test_batch_size_and_reserving_change_nothing():
    stream = tastes(3_000)
    whole, in_batches = trained(stream), trained(*(part(stream, slice(at, at + 7)) for at in range(0, 3_000, 7)))
    for table in ("users", "items", "shared"):
        assert getattr(whole, table).tobytes() == getattr(in_batches, table).tobytes()


def test_a_long_history_keeps_its_latest_items_by_time():
    times = START + np.random.default_rng(0).permutation(1_000)
    model = trained(events(0, np.arange(1_000), times=times), history_length=100)
    history = model.user(0).history
    assert len(history) <= 125
    assert set(np.argsort(times)[-100:]) <= set(history["item"])
    assert model.users["events"][0] == 1_000


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 300), st.integers(0, 150), st.booleans()), max_size=12))
def test_the_changed_pages_add_up_to_the_histories(visits):
    model, stored = trained(history_length=130), {}
    model.reserve(3, 0)
    for step, (user, first, count, forget) in enumerate(visits):
        if forget and step % 3 == 0:
            model.user_table.forget(user)
        model.learn(events(user, first + np.arange(count), times=START + step))
        slots, pages, entries, lengths = model.user_table.changed_pages(np.arange(3))
        stored |= zip(zip(slots, pages, strict=True), np.split(entries, lengths.cumsum()), strict=False)
        for slot in range(3):
            own = [stored[key] for key in sorted(stored) if key[0] == slot and len(stored[key])]
            whole = model.user_table.histories.of(slot)
            assert b"".join(page.tobytes() for page in own) == whole[: len(whole) - len(whole) % PAGE_ENTRIES].tobytes()
    assert not len(model.user_table.changed_pages(np.arange(3))[0])


def test_a_new_item_changes_no_full_page_and_a_repeat_one():
    model = trained(events(0, np.arange(1_000)))
    model.user_table.changed_pages([0])
    model.learn(events(0, 1_000))
    assert model.user_table.changed_pages([0])[1].tolist() == []
    model.learn(events(0, 70))
    assert model.user_table.changed_pages([0])[1].tolist() == [1]


def test_users_come_back_from_the_store_as_they_were():
    first, second = part(tastes(), slice(10_000)), part(tastes(), slice(10_000, None))
    kept, reloaded = trained(first, second), trained(first)
    rows, (entries, lengths), held = (
        reloaded.users.copy(),
        reloaded.user_table.item_histories(),
        reloaded.user_table.bytes_used,
    )
    reloaded.user_table.clear()
    assert reloaded.user_table.bytes_used < 100 < rows.nbytes + entries.nbytes < held
    reloaded.load_users(np.arange(400), rows, entries, lengths)
    assert not len(reloaded.user_table.changed_pages(np.arange(400))[0])
    reloaded.learn(second)
    assert reloaded.users.tobytes() == kept.users.tobytes()


def test_the_journal_names_every_change_and_undoes_it():
    model = trained(tastes())
    model.reserve(0, 400)
    model.changes.keep_journal()
    items, shared = model.items.copy(), model.shared.copy()
    model.catalog.describe_item(3, [350])
    model.catalog.forget_item(4)
    model.learn(events([1, 1, 2], [3, 320, 5], 5.0, times=START + 9))
    model.reserve(0, 5_000)
    assert set(np.flatnonzero(model.items[:400] != items)) <= set(model.changes.changed_items()) < set(range(400))
    model.roll_back()
    assert (model.items[:400].tobytes(), model.shared.tobytes()) == (items.tobytes(), shared.tobytes())
    assert not len(model.changes.changed_items())


def test_the_event_log_stays_bounded_and_keeps_every_count_and_the_last_events_apart():
    stream = events(0, np.random.default_rng(0).integers(40, size=5_000), times=START + np.arange(5_000))
    model = trained(stream)
    stored = model.user_table.events_of(0)
    assert len(model.user_table.histories.of(0)) <= 40 + 110
    assert np.bincount(stored["item"], stored["count"]).tolist() == np.bincount(stream.items).tolist()
    last = np.sort(stored, order="time")[-32:]
    assert (last["item"].tolist(), last["count"].tolist()) == (stream.items[-32:].tolist(), [1] * 32)


def test_a_visitors_history_joins_the_users():
    model = trained(clusters(), events(700, [0, 1]), events(701, [1, 2, 2], times=START + 5))
    items = model.items.tobytes()
    model.absorb(700, model.user_table.events_of(701))
    row, history = model.user(700)
    assert history[["item", "count"]].tolist() == [(0, 1), (1, 2), (2, 2)]
    assert (row["events"], row["recent"][0, 0]) == (5, 2)
    assert model.items.tobytes() == items


def test_a_forgotten_user_is_as_new():
    model = trained(tastes())
    model.user_table.forget(3)
    assert model.user(3).row.tobytes() == model.user_table.blank.tobytes()
    assert not len(model.user(3).history)


def test_a_malformed_batch_is_refused():
    with pytest.raises(IndexError):
        trained(events(0, -1))
    with pytest.raises(ValueError, match="equal lengths"):
        trained(events(0, 1)._replace(items=np.arange(3)))


def test_an_edit_in_any_subfolder_changes_the_kernels_cache_key(tmp_path):
    package = tmp_path / "stream_rec"
    shutil.copytree(Path(stream_rec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    script = "from stream_rec.model.state import journal; print(journal.touch_item.py_func.__qualname__)"
    names = set()
    for edited in ("rating/kalman.py", "simd/vectors.py", "../contracts/limits.py"):
        with (package / "model" / edited).open("a") as file:
            file.write("# An edit\n")
        names.add(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert len(names) == 3


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "stream_rec"
    shutil.copytree(Path(stream_rec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "model" / "state" / "__pycache__"
    blocked.touch()  # A file where the folder would go stops even root.
    environment = os.environ | {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": str(blocked)}
    script = "from stream_rec.model.state import initial; print(initial.__file__, len(initial.blank_shared()))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(package / "model" / "state" / "initial.py"), "1"], done.stderr

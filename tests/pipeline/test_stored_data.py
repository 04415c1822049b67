"""Backup, restore, and export."""

import stat
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError
from stream_rec.model.item_names import ItemNames
from stream_rec.model.state.rows import ENTRY, NONE, row_types
from stream_rec.settings import StoredSettings
from stream_rec.store import codec
from stream_rec.store.admin import backup_file
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.restore import restore
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.users.records import UserCodec
from tests.faults.audit import audit, await_caught_up, topic_messages
from tests.faults.traffic import messages
from tests.harness import changed, consuming, run, send
from tests.pipeline.stored import contents, stored_user

CATALOGUE = [
    {"command": "put_item", "item": {"item_id": "tent", "title": "Tent", "categories": ["Camping"]}},
    {"command": "delete_item", "id": "banned"},
    {"command": "put_user", "user": {"user_id": "described", "attributes": {"city": "Oslo"}}},
    {"command": "delete_user", "id": "erased"},
]


def values(count, seed=0):
    return [value for _, value in islice(messages(seed), count)]


@pytest.fixture
def filled(settings):
    with consuming(settings):
        send(settings, [*values(3_000), *CATALOGUE, {"user_id": 1, "item_id": 1, "rating": 99}])
    return settings


def test_a_restore_gives_back_every_key(filled, tmp_path):
    assert run("backup", tmp_path / "model", settings=filled).returncode == 0
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600
    elsewhere = changed(filled, key_prefix=f"{filled.key_prefix}-copy")
    assert run("restore", tmp_path / "model", settings=elsewhere).returncode == 0
    assert contents(elsewhere) == contents(filled)


def test_a_backup_under_load_goes_on_exactly_from_its_offsets(settings, tmp_path):
    busy, copy = changed(settings, batch_size=50), changed(settings, key_prefix=f"{settings.key_prefix}-copy")
    with consuming(busy), ThreadPoolExecutor(1) as sender:
        send(busy, values(1_000))
        sending = sender.submit(send, busy, values(20_000)[1_000:])
        while read_figures(Store(busy)).events_learned < 2_000:
            pass
        back_up(Store(busy), tmp_path / "model")
        sending.result()
    restore(Store(copy), tmp_path / "model")
    assert 2_000 <= read_figures(Store(copy)).events_learned < read_figures(Store(busy)).events_learned
    with consuming(copy := changed(copy, group=f"{settings.group}-copy")):
        await_caught_up(copy)
    audit(copy, [each.value() for each in topic_messages(busy)])


def test_a_damaged_backup_changes_nothing(filled, tmp_path):
    store, path = Store(filled), tmp_path / "model"
    back_up(store, path)
    whole, before = path.read_bytes(), contents(filled, but=())
    middle = len(whole) // 2
    for damaged in (
        b"",
        b"user,item\n",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(StreamRecError, match="damaged, cut short"):
            restore(store, path)
    with backup_file.writing(path) as write:
        write(backup_file.BackupRecord("manifest", "string", [], [b'{"format": 99}']))
    with pytest.raises(StreamRecError, match="format 99"):
        restore(store, path)
    assert contents(filled, but=()) == before


def test_export_writes_the_stored_factors(filled, tmp_path):
    assert run("export", tmp_path / "out", settings=filled).returncode == 0
    users, items = (pl.read_parquet(tmp_path / "out" / f"{name}.parquet") for name in ("users", "items"))
    item_cache, user = stored_user(filled, "user-0")
    assert (len(users), len(items)) == read_figures(Store(filled))[3:5]
    assert users.filter(user_id="user-0")["factors"][0].to_list() == user.row["factors"][0, : filled.factors].tolist()
    assert items.filter(item_id="item-0")["bias"][0] == item_cache.model.items["bias"][item_cache.items.index("item-0")]


@given(st.data())
def test_any_rows_come_back_bit_for_bit_in_a_process_that_numbers_items_otherwise(data):
    kind = data.draw(st.sampled_from([*row_types(ModelSettings()), ENTRY]))
    chance, blank = np.random.default_rng(data.draw(st.integers(0, 2**32))), np.zeros(1, kind)
    rows, naming = (
        np.zeros(5, kind),
        {"item", "tags", "recent", "basket", "shown", "successors", "companions"} & set(kind.names),
    )
    words = codec.as_words(rows)
    words[:] = chance.integers(-(2**31), 2**31, words.shape) * (chance.random(words.shape) < chance.random())
    ours, theirs, everything = ItemNames(), ItemNames(), np.arange(5, dtype=np.int32)
    ours.extend(ours.unknown("abcdef"))
    theirs.extend(theirs.unknown("fedcba"))
    for name in naming:
        blank[name], rows[name] = NONE, chance.integers(NONE, 6, rows[name].shape)
    layout, read = codec.layout_of(blank), np.zeros(5, kind)
    codec.unpack(layout, codec.pack(layout, rows, everything, ours), read, everything, theirs, None)
    for name in naming:
        read[name] = np.where(read[name] == NONE, NONE, 5 - read[name])
    assert read.tobytes() == rows.tobytes()


@given(st.binary(max_size=2_000))
def test_a_record_of_another_layout_is_refused_or_read_within_its_bounds(junk):
    record = struct.pack("<IHHHH", 1, 0, 2, 0, 3 + len(junk) // 4) + junk[: len(junk) // 4 * 4]
    with suppress(codec.Unreadable):
        assert UserCodec(StoredSettings()).unpack([[record]], ItemNames(), None).lengths[0] <= 2

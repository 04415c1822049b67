"""What format 1 stored still opens. Never write `format-1.backup` again: add a format, and a migration."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.type_bits import VISIT_SECONDS
from stream_rec.model.content.terms import terms_of
from stream_rec.model.state.rows import ENTRY, SHARED, row_types
from stream_rec.store.admin import backup_file, format_1, staging
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.migration import migrate
from stream_rec.store.admin.restore import restore
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import FORMAT
from stream_rec.store.users.reads import read_attributes
from tests.harness import consuming, send
from tests.pipeline.stored import contents, history, stored_user

HERE = Path(__file__).parent
BACKUP = HERE / "format-1.backup"


def layout(**kinds):
    return {
        name: " ".join(
            f"{field}@{at}:{kind.base.str}*{np.prod(kind.shape, dtype=int)}" for field, (kind, at) in row.fields.items()
        )
        for name, row in kinds.items()
    }


def store_as_released(store):
    """Put the backup's state in Redis as format 1 had it."""
    with staging.staged(store) as staged:
        for record in backup_file.read(BACKUP):
            staged.write(record)
        with (lease := CommitLease(store)).watching() as transaction:
            staged.swap_in(lease, transaction)


def test_the_rows_are_laid_out_as_their_format_says():
    user, item = row_types(ModelSettings())
    assert layout(user=user, item=item, entry=ENTRY, shared=SHARED) == json.loads(
        (HERE / f"format-{FORMAT}.json").read_text()
    )


@pytest.mark.parametrize(
    "stored_by", [store_as_released, lambda store: restore(store, BACKUP)], ids=["Redis", "backup"]
)
def test_format_1_opens_whole_and_goes_on_learning(settings, stored_by):
    store = Store(settings)
    stored_by(store)
    item_cache, user = stored_user(settings, "light")
    assert store.manifest().format == FORMAT
    assert read_figures(store)[:5] == (72, 1, 0, 2, 70)
    assert user.history["rating"].tolist() == pytest.approx([4.5, np.nan], nan_ok=True)
    assert user.history["hide_seconds"].tolist() == [np.inf, VISIT_SECONDS]
    entry = item_cache.catalog[item_cache.items.index("0")]
    assert (entry.title, entry.categories, entry.terms) == ("Tent", ("Camping",), terms_of(entry))
    assert item_cache.model.items["events"].sum() == 72
    assert read_attributes(store, item_cache, "light") == {"city": "Oslo"}
    with consuming(settings):
        click = {"item_id": 0, "type": "click", "timestamp": 1e9}
        send(settings, [click | {"user_id": "heavy"}, click | {"user_id": "erased"}])
    assert history(settings, "heavy") == {str(item): 1 for item in range(70)} | {"0": 2}
    assert history(settings, "erased") is None


def test_every_learned_value_of_format_1_is_kept(settings):
    store = Store(settings)
    store_as_released(store)
    old, places = contents(settings), json.loads((HERE / "format-1.json").read_text())
    item_cache, heavy = stored_user(settings, "heavy")
    key, model = user_key(store.manifest().secret, "heavy"), item_cache.model
    number = next(
        number for number in range(70) if all(b"%d" % (3 * number + group) in old["items"] for group in range(3))
    )
    first, target, context = (old["items"][b"%d" % (3 * number + group)] for group in range(3))
    item = first[:112] + target[:4] + context[:4] + first[112:] + context[4:68] + target[4:] + context[68:]
    for kind, stored, row in (
        ("user", old["users"][key], heavy.row[0]),
        ("item", item, model.items[number]),
        ("shared", old["shared"], model.shared[0]),
        ("entry", old["history:1"][key], heavy.history[64]),
    ):
        at = 0
        for name, base, count in re.findall(r"(\w+)@\d+:(\S+)\*(\d+)", places[kind].replace("unrest", "excess_noise")):
            is_kept = name in row.dtype.names  # The lengths of vectors follow the backup's settings.
            values = np.frombuffer(stored, base, row[name].size if is_kept else int(count), at)
            at += values.nbytes
            if is_kept and name != "hide_seconds":
                np.testing.assert_array_equal(row[name].ravel(), values, name)
        assert at == len(stored) or kind == "entry"


def test_a_migration_that_is_cut_short_changes_nothing_and_a_backup_needs_none(settings, monkeypatch, tmp_path):
    store = Store(settings)
    store_as_released(store)
    before = contents(settings)
    back_up(store, tmp_path / "backup")
    with monkeypatch.context() as patched:
        patched.setattr(format_1, "_pages", Mock(side_effect=KeyboardInterrupt))
        patched.setattr(staging, "_remove", Mock())  # A killed process clears nothing away.
        with pytest.raises(KeyboardInterrupt):
            migrate(store)
    assert {name: value for name, value in contents(settings).items() if not name.startswith("staging:")} == before
    with ThreadPoolExecutor() as threads:
        list(threads.map(migrate, [store] * 3))
    migrated = contents(settings)
    restore(store, tmp_path / "backup")
    assert contents(settings) == migrated != before


def test_the_event_ids_and_ab_counts_of_format_1_still_hold(settings):
    store = Store(settings)
    restore(store, BACKUP)
    digest = blake2b(user_key(store.manifest().secret, "light") + b"7f3a", digest_size=12).digest()
    with store.client() as client:
        client.zadd(store.keys.named("event_ids"), {digest: time.time()})
        client.hset(store.keys.named("variants"), "clicks:hot", 3)
    with consuming(settings):
        send(settings, [{"user_id": "light", "item_id": "again", "type": "click", "event_id": "7f3a"}])
    assert "again" not in history(settings, "light")
    assert read_figures(store).tests[0].variants["hot"]["clicks"] == 3

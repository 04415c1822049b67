"""What format 1 stored still opens. Never write `format-1.backup` again: add a format, and a migration."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.type_bits import VISIT_SECONDS
from stream_rec.model.content.terms import terms_of
from stream_rec.model.state.rows import ENTRY, SHARED, row_types
from stream_rec.store.admin import backup_file
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.migration import migrate
from stream_rec.store.admin.restore import restore
from stream_rec.store.commit import lease
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import FORMAT
from stream_rec.store.routing import Router
from tests.harness import changed, consuming, send
from tests.pipeline.messages import click
from tests.pipeline.stored import contents, history, read_attributes, stored_items, stored_user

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
    with store.client() as client:
        for record in backup_file.read(BACKUP):
            key = f"{store.settings.key_prefix}:{record.key}"
            if record.kind in ("string", "list"):
                (client.set if record.kind == "string" else client.rpush)(key, *record.values)
            elif record.kind == "hash":
                client.hset(key, mapping=dict(zip(record.fields, record.values, strict=True)))
            else:
                client.zadd(key, dict(zip(record.fields, record.values, strict=True)))
        client.set(f"{store.settings.key_prefix}:head", "0-1")


def as_released():
    return {
        each.key: dict(zip(each.fields, each.values, strict=False)) or each.values[0]
        for each in backup_file.read(BACKUP)
    }


def old_keys(store):
    with store.client() as client:
        return {key.decode().partition(":")[2] for key in client.keys(f"{store.settings.key_prefix}:[a-z]*")}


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
    assert (store.manifest().format, old_keys(store)) == (FORMAT, {"manifest"})
    assert store.offsets() == {("events", 0): 76}
    assert read_figures(store)[:5] == (72, 1, 0, 2, 70)
    assert user.history["rating"].tolist() == pytest.approx([4.5, np.nan], nan_ok=True)
    assert user.history["hide_seconds"].tolist() == [np.inf, VISIT_SECONDS]
    entry = item_cache.catalog[item_cache.items.index("0")]
    assert (entry.title, entry.categories, entry.terms) == ("Tent", ("Camping",), terms_of(entry))
    assert item_cache.model.items["events"].sum() == 72
    assert read_attributes(item_cache, "light") == {"city": "Oslo"}
    with consuming(settings):
        send(settings, [click(user, 0, timestamp=1e9) for user in ("heavy", "erased")])
    assert history(settings, "heavy") == {str(item): 1 for item in range(70)} | {"0": 2}
    assert history(settings, "erased") is None


def test_every_learned_value_of_format_1_is_kept(settings):
    store = Store(settings)
    store_as_released(store)
    old, places = as_released(), json.loads((HERE / "format-1.json").read_text())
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
        for name, base, length in re.findall(r"(\w+)@\d+:(\S+)\*(\d+)", places[kind].replace("unrest", "excess_noise")):
            is_kept = name in row.dtype.names  # The lengths of vectors follow the backup's settings.
            values = np.frombuffer(stored, base, row[name].size if is_kept else int(length), at)
            at += values.nbytes
            if is_kept and name != "hide_seconds":
                np.testing.assert_array_equal(row[name].ravel(), values, name)
        assert at == len(stored) or kind == "entry"


def without_versions(settings):
    found = contents(settings)
    return found | {"users": {at: record[4:] for at, record in found["users"].items()}}


def test_a_migration_that_is_killed_before_any_of_its_commands_is_finished_by_the_next(servers, monkeypatch, tmp_path):
    restore(Store(whole := servers.new_model()), BACKUP)
    expected, send_commands = without_versions(whole), Router._send
    for last_step in count():
        settings, steps = changed(whole, key_prefix=f"{whole.key_prefix}-{last_step}"), count()

        def send_until_killed(router, commands, *given, steps=steps, last_step=last_step):
            """A killed process clears nothing away. It may have reached only some of the shards."""
            is_write = any(command[0] in ("EVAL", "UNLINK", "SET") for own in commands.values() for command in own)
            if is_write and (step := next(steps)) >= last_step:
                send_commands(router, dict(list(commands.items())[1::2]) if step == last_step else {}, *given)
                raise KeyboardInterrupt
            return send_commands(router, commands, *given)

        store_as_released(Store(settings))
        with monkeypatch.context() as patched, suppress(KeyboardInterrupt):
            patched.setattr(lease, "_LEASE_MILLISECONDS", 50)
            patched.setattr(Router, "_send", send_until_killed)
            migrate(settings)
            break
        with ThreadPoolExecutor() as threads:
            list(threads.map(stored_items, [settings] * 2))
        assert (without_versions(settings), old_keys(Store(settings))) == (expected, {"manifest"}), last_step
    assert last_step > 10


def test_a_backup_of_format_1_leaves_it_as_it_is(settings, tmp_path):
    store_as_released(store := Store(settings))
    back_up(store, tmp_path / "backup")
    assert (store.is_outdated(), contents(settings)) == (True, {})
    restore(Store(copy := changed(settings, key_prefix="copy-of-" + settings.key_prefix)), tmp_path / "backup")
    store.upgrade()
    assert without_versions(copy) == without_versions(settings)


def test_the_event_ids_replay_marks_and_ab_counts_of_format_1_still_hold(servers):
    store_as_released(store := Store(settings := servers.new_model(partitions=1)))
    key = user_key(bytes.fromhex(json.loads(as_released()["manifest"])["secret"]), "light")
    with store.client() as client:
        client.zadd(f"{settings.key_prefix}:event_ids", {blake2b(key + b"7f3a", digest_size=12).digest(): time.time()})
        client.hset(f"{settings.key_prefix}:variants", "clicks:hot", 3)
        client.hset(f"{settings.key_prefix}:replays", "mark:0:log", 1)
    with consuming(settings):
        send(
            settings,
            [click("light", "again", event_id="7f3a"), *(click("new", row, replay=["log", row]) for row in range(3))],
        )
    assert ("again" in history(settings, "light"), history(settings, "new")) == (False, {"2": 1})
    assert read_figures(store).tests[0].variants["hot"]["clicks"] == 3

"""Replacing the state with a backup's."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_rec.store.admin import backup_file, format_1
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.admin.staging import Staging, staged
from stream_rec.store.connection import Store
from stream_rec.store.keys import by_shard, shard_of
from stream_rec.store.manifest import FORMAT, Manifest, check_format
from stream_rec.store.users import records
from stream_rec.store.users.details import Details
from stream_rec.store.users.reads import scan_records
from stream_rec.store.users.visitors import Visitor


def restore(store: Store, path: Path) -> None:
    """The live state is not touched until the whole file has been read and found sound."""
    rest = backup_file.read(path)
    if (first := next(rest, None)) is None or first.key != "manifest" or not (text := first.values[0]):
        raise backup_file.damaged(path)
    is_current = check_format(json.loads(text))["format"] == FORMAT
    manifest = Manifest.parse(text) if is_current else format_1.manifest_of(text)
    manifest.check_dimensions(store.settings)
    store.upgrade()
    with staged(store, manifest) as staging:
        if is_current:
            _stage(staging, rest, path)
        else:
            format_1.convert(staging, chain([first], rest))
        with staging.lease.held():
            if not store.settings.deployment.has_durable_topic:
                # The embedded broker cannot replay what came after the backup, so apply the later erasures here.
                _erase_again(store, staging)
                staging.keep(lambda keys: keys.progress)
            staging.swap_in()


def _stage(staging: Staging, rest: Iterator[BackupRecord], path: Path) -> None:
    known = {
        f"{shard}:{keys.name_of(key)}": (shard, keys.name_of(key))
        for shard, keys in enumerate(staging.keys)
        for key in keys.state(staging.manifest.settings)
    }
    for record in rest:
        if record.key not in known:
            raise backup_file.damaged(path)
        shard, name = known[record.key]
        staging.write(shard, record._replace(key=name))


def _erase_again(store: Store, staging: Staging) -> None:
    if (live := store.manifest()) is None or live.secret != staging.manifest.secret:
        return
    found = ((key, records.details_of(record)) for chunk in scan_records(store) for key, record in chunk.items())
    linked = {key: details for key, packed in found if (details := Details.parse(packed)).erased_at or details.visitor}
    restored = store.read_fields(lambda keys: staging.keys[store.keys.index(keys)].users, by_shard(linked))

    def restored_details(key: bytes) -> Details:
        return Details.parse(records.details_of(restored[key]) if key in restored else b"")

    erased = {
        key for key, details in linked.items() if details.erased_at not in (None, restored_details(key).erased_at)
    }
    with staging.step() as scripts:
        for key, details in linked.items():
            sign_ins = details.visitor.sign_ins if details.visitor else []
            # The backup may be older than a sign-in too, and then holds the user's events under the visitor's id.
            if key in erased or any(sign_in.user in erased for sign_in in sign_ins):
                script, left = scripts[shard_of(key)], Details(erased_at=details.erased_at, visitor=Visitor(sign_ins))
                script.call("HSET", script.keys.users, key, records.record_of_details(left.encode()))
                if key in restored and records.has_row(restored[key]):
                    pages = range(records.header_of(restored[key]).pages)
                    script.call_for_each("HDEL", script.keys.pages, [records.page_field(key, page) for page in pages])
                    script.call("HINCRBY", script.keys.counts, "users", -1)

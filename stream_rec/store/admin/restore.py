"""Replacing the state with a backup's."""

import re
from pathlib import Path

from stream_rec.store.admin import backup_file
from stream_rec.store.admin.format_1 import Converter
from stream_rec.store.admin.staging import Staging, staged
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import Store
from stream_rec.store.manifest import FORMAT, Manifest
from stream_rec.store.packing import set_fields
from stream_rec.store.reading import read_fields
from stream_rec.store.users.visitors import Visitor


def restore(store: Store, path: Path) -> None:
    """The live state is not touched until the whole file has been read and found sound."""
    with staged(store) as staging:
        manifest, known = None, set()
        for record in backup_file.read(path):
            key = staging.keys.named(record.key)
            if key == staging.keys.manifest:
                manifest = Manifest.parse(record.values[0] or b"{}")
                manifest.check_dimensions(store.settings)
                known = {*staging.keys.state, *staging.keys.all_event_ids(manifest.settings)}
            if manifest is None or not (key in known or re.fullmatch(r"history:\d+", record.key)):
                raise backup_file.damaged(path)
            staging.write(record if manifest.format == FORMAT else Converter(manifest).convert(record))
        if manifest is None:
            raise backup_file.damaged(path)
        lease = CommitLease(store)
        with lease.watching() as transaction:
            if store.settings.deployment.has_durable_topic:
                staging.swap_in(lease, transaction)
            else:
                # The embedded broker cannot replay what came after the backup, so apply the later erasures here.
                _erase_again(store, staging, manifest)
                staging.swap_in(lease, transaction, keep=[store.keys.offsets])


def _erase_again(store: Store, staging: Staging, restored: Manifest) -> None:
    live, keys = store.manifest(), staging.keys
    if live is None or live.secret != restored.secret:
        return
    erased: dict[bytes, bytes] = {}
    for erasures in store.scan(store.keys.erased):
        known = read_fields(store, keys.erased, list(erasures))
        erased |= {user: time for (user, time), old in zip(erasures.items(), known, strict=True) if time != old}
    # The backup may be older than a sign-in too, and then holds the user's events under the visitor's id.
    visitors: dict[bytes, bytes] = {}
    for chunk in store.scan(store.keys.visitors) if erased else ():
        for visitor, packed in chunk.items():
            sign_ins = Visitor.parse(packed).sign_ins
            if visitor in erased or any(sign_in.user in erased for sign_in in sign_ins):
                visitors[visitor] = Visitor(sign_ins).encode()
    holders = [key for key in (*keys.by_user, *store.history_keys(keys)) if key != keys.erased]
    with staging.step() as transaction:
        for key in holders if erased else ():
            transaction.hdel(key, *erased, *visitors)
        for key, fields in ((keys.erased, erased), (keys.visitors, visitors)):
            set_fields(transaction, key, list(fields), list(fields.values()))

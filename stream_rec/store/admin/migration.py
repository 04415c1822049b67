"""Bringing a stored model of an earlier format up to date. It is converted beside itself, and swapped in atomically."""

import logging
from collections.abc import Iterator

from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.admin.format_1 import CHANGED_KEYS, Converter
from stream_rec.store.admin.staging import staged
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import Store
from stream_rec.store.manifest import FORMAT, Manifest

log = logging.getLogger(__name__)


def migrate(store: Store) -> None:
    """Does nothing to a model that is up to date. If it is cut short, the old model stays as it was."""
    if not _outdated(store):
        return
    lease = CommitLease(store)
    with staged(store) as staging, lease.watching() as transaction:
        if not (manifest := _outdated(store)):
            return  # Another process did it while we waited for the lease.
        log.info("Converting the stored model from format %d to format %d.", manifest.format, FORMAT)
        converter, changed = Converter(manifest), [*map(store.keys.named, CHANGED_KEYS), *store.history_keys()]
        for key in changed:
            for record in _records(store, key):
                staging.write(converter.convert(record))
        staging.swap_in(
            lease, transaction, keep={*store.keys.state, *store.keys.all_event_ids(manifest.settings)} - {*changed}
        )


def _outdated(store: Store) -> Manifest | None:
    manifest = store.manifest()
    return manifest if manifest and manifest.format < FORMAT else None


def _records(store: Store, key: str) -> Iterator[BackupRecord]:
    name = store.keys.name_of(key)
    if key in (store.keys.manifest, store.keys.shared):
        with store.client() as client:
            if value := client.get(key):
                yield BackupRecord(name, "string", [], [value])
    else:
        yield from (BackupRecord(name, "hash", list(chunk), list(chunk.values())) for chunk in store.scan(key))

"""Bringing a stored model of format 1 up to date. It is converted beside itself, and removed only after the swap."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count, takewhile

from stream_rec.errors import RedisFull, Unavailable
from stream_rec.settings import Settings
from stream_rec.store.admin import format_1
from stream_rec.store.admin.backup_file import BackupRecord, records_of
from stream_rec.store.admin.staging import staged
from stream_rec.store.commit.epochs import FORMAT_MARKER, read_epoch
from stream_rec.store.commit.lease import Lease
from stream_rec.store.connection import BULK_SECONDS, UNSHARDED, Store
from stream_rec.store.manifest import FORMAT

log = logging.getLogger(__name__)

_SHUT_OUT = """
if (redis.call('GET', KEYS[2]) or '') ~= ARGV[2] then return false end
redis.call('SET', KEYS[1], ARGV[1])
return redis.call('SET', KEYS[2], '0-0')
"""
"""If no commit came since the copy, stop the earlier release: it finds another head, and then another format."""


def migrate(settings: Settings) -> None:
    """Does nothing to a model that is up to date. Whoever comes next finishes a migration that was cut short."""
    with closing(Store(settings, BULK_SECONDS)) as store, _old_lease(store).held():
        if not store.is_outdated():
            return  # Another process did it while we waited for the lease.
        marker = json.loads(store.call(UNSHARDED, "GET", store.format_key))
        if "converting" not in marker or read_epoch(store)[0] is None:
            log.info("Converting the stored model from format 1 to format %d.", FORMAT)
            _convert(store, marker.get("converting", marker))
        names = [name for name in _old_names(store) if name != "manifest"]
        removal = "UNLINK", *(_old_key(store, name) for name in (*names, "head", "feed"))
        store.run({UNSHARDED: [removal, ("SET", store.format_key, FORMAT_MARKER)]}, atomically=True)


def outdated_records(store: Store) -> Iterator[BackupRecord] | None:
    """For a model of format 1, what a backup in that format holds."""
    if not store.is_outdated() or "converting" in json.loads(store.call(UNSHARDED, "GET", store.format_key)):
        return None

    def records() -> Iterator[BackupRecord]:
        with ExitStack() as lease:
            with suppress(RedisFull):  # A full Redis refuses commits too, so no lease is needed.
                lease.enter_context(_old_lease(store).held())
            head = _old_head(store)
            yield from _old_records(store)
            if _old_head(store) != head:
                raise Unavailable("The model changed during the backup. Stop its consumers, and try again.")

    return records()


def _convert(store: Store, old_manifest: dict[str, object]) -> None:
    head = _old_head(store)
    with staged(store, format_1.manifest_of(json.dumps(old_manifest).encode())) as staging:
        format_1.convert(staging, _old_records(store))
        marker = json.dumps({"format": FORMAT, "converting": old_manifest})
        if not store.call(UNSHARDED, "EVAL", _SHUT_OUT, 2, store.format_key, _old_key(store, "head"), marker, head):
            raise Unavailable("A consumer of the earlier release committed during the conversion. Stop it first.")
        staging.swap_in()


def _old_records(store: Store) -> Iterator[BackupRecord]:
    for name in _old_names(store):
        # A local stack's offsets mean nothing once its broker restarts.
        if name != "offsets" or store.settings.deployment.has_durable_topic:
            yield from records_of(store, UNSHARDED, _old_key(store, name), name)


def _old_names(store: Store) -> list[str]:
    """A history page exists only where the one before it is full, so the first gap is the end."""
    pages = takewhile(
        lambda name: store.call(UNSHARDED, "EXISTS", _old_key(store, name)), map("history:{}".format, count())
    )
    return [*format_1.KEYS, *pages]


def _old_key(store: Store, name: str) -> str:
    return f"{store.settings.key_prefix}:{name}"


def _old_head(store: Store) -> bytes:
    return bytes(store.call(UNSHARDED, "GET", _old_key(store, "head")) or b"")


def _old_lease(store: Store) -> Lease:
    return Lease(store, {UNSHARDED: _old_key(store, "turn")})

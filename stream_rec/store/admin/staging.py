"""Building a whole state beside the live one, and swapping it in."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from stream_rec.errors import Unavailable
from stream_rec.store.admin.backup_file import BackupRecord
from stream_rec.store.commit import epochs
from stream_rec.store.commit.feed import Head
from stream_rec.store.commit.lease import commit_lease
from stream_rec.store.commit.scripts import Refusal, Scripts, check_rights, run_scripts
from stream_rec.store.connection import UNSHARDED, Store
from stream_rec.store.keys import SHARDS, ShardKeys, Side, shard_keys
from stream_rec.store.manifest import Manifest


class Staging:
    """Made by `staged`."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store = store
        self.manifest = manifest
        self.keys = shard_keys(store.settings.key_prefix, staged=True)
        self.lease = commit_lease(store)
        self.is_needed = False
        """Whether some shards may have swapped, so that the others still must."""
        self._owner = secrets.token_hex(8).encode()
        self._steps = [0] * SHARDS

    @contextmanager
    def step(self) -> Iterator[Scripts]:
        """Scripts on the staged keys. Each shard counts its steps, in case it restarts and loses some."""
        yield (scripts := Scripts(self.keys))
        for shard, script in scripts.items():
            script.expect(
                Refusal.REPLACED, script.keys.meta, {"owner": self._owner, "steps": b"%d." % self._steps[shard]}
            )
            self._steps[shard] += 1
            script.call("HSET", script.keys.meta, "steps", b"%d." % self._steps[shard])
        if Refusal.REPLACED in run_scripts(self._store, scripts).values():
            raise Unavailable("Redis restarted, or another `fit` or `restore` began. Nothing was changed.")

    def write(self, shard: int, record: BackupRecord) -> None:
        key = self.keys[shard].named(record.key)
        with self.step() as scripts:
            if record.kind == "string":
                scripts[shard].call("SET", key, record.values[0])
            elif record.kind == "list":
                scripts[shard].call_for_each("RPUSH", key, record.values)
            elif record.kind == "hash":
                scripts[shard].set_fields(key, record.fields, record.values)
            else:
                scripts[shard].set_scores(key, dict(zip(record.fields, record.values, strict=True)))

    def keep(self, kept: Callable[[ShardKeys], Iterable[str]]) -> None:
        """Copy these live keys as they are."""
        for shard, live in enumerate(self._store.keys):
            with self.step() as scripts:
                for key in kept(live):
                    copy = self.keys[shard].named(live.name_of(key))
                    scripts[shard].call("UNLINK", copy)
                    scripts[shard].call("COPY", key, copy, other_key=copy)

    def swap_in(self, heads: Mapping[Side, list[Head]] | None = None) -> None:
        """Replace the live state. Given `heads`, that must not have changed since they were read."""
        with self.lease.held():
            epoch, unchanged = epochs.next_epoch(states := epochs.read_states(self._store)), Scripts(self._store.keys)
            with self.step() as scripts:
                for shard, keys in enumerate(self.keys):
                    scripts[shard].call("HSET", keys.meta, "epoch", epoch.encode())
            for shard, keys in enumerate(self._store.keys):
                expected = {side: own[shard] or b"" for side, own in (heads or {}).items()}
                unchanged[shard].expect(Refusal.USERS_CHANGED, keys.meta, expected)
            if any(isinstance(reply, Refusal) for reply in run_scripts(self._store, unchanged, writes=False).values()):
                raise Unavailable("A consumer committed while the model was being replaced. Nothing was changed.")
            self._store.call(UNSHARDED, "SET", self._store.format_key, epochs.FORMAT_MARKER, "NX")
            self.is_needed = True
            epochs.swap(self._store, states, epoch, self.manifest)
            if epochs.read_epoch(self._store)[0] != epoch:
                raise Unavailable("Redis restarted while the model was being replaced. Try again.")

    def clear(self, takes_over: bool) -> None:
        """Remove our staged keys or, if it `takes_over`, anyone's."""
        store, scripts = self._store, Scripts(self.keys)
        for shard, keys in enumerate(self.keys):
            text, script = store.call(shard, "HGET", keys.meta, "manifest"), scripts[shard]
            for key in (*keys.state(Manifest.parse(text).settings), keys.meta) if text else ():
                script.call("UNLINK", key)
            if takes_over:
                script.call(
                    "HSET", keys.meta, "owner", self._owner, "steps", "0.", "manifest", self.manifest.model_dump_json()
                )
            else:
                script.expect(Refusal.REPLACED, keys.meta, {"owner": self._owner})
        run_scripts(store, scripts)


@contextmanager
def staged(store: Store, manifest: Manifest) -> Iterator[Staging]:
    store.check_server()
    check_rights(store)
    staging = Staging(store, manifest)
    with staging.lease.held():  # So that we never remove keys from under another's swap.
        epochs.read_states(store)
        staging.clear(takes_over=True)
    try:
        yield staging
    finally:
        if not staging.is_needed:
            with suppress(Unavailable):
                staging.clear(takes_over=False)

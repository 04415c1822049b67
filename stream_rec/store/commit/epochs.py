"""Which model the shards hold. Each has the manifest and an epoch, and refuses a commit that was made for another."""

import json
import secrets
from collections.abc import Callable
from typing import NamedTuple, Self

from stream_rec.errors import StreamRecError
from stream_rec.store.commit import feed
from stream_rec.store.commit.feed import Head
from stream_rec.store.commit.lease import Lease
from stream_rec.store.commit.scripts import Refusal, Scripts, ShardScript, run_scripts
from stream_rec.store.connection import UNSHARDED, Store
from stream_rec.store.keys import shard_keys
from stream_rec.store.manifest import FORMAT, Manifest

FORMAT_MARKER = json.dumps({"format": FORMAT})


class Epoch(NamedTuple):
    version: int
    """It rises with every change of the settings, and with every `fit` or `restore`."""
    generation: str
    """It is new for every model that is created, fitted or restored."""

    def encode(self) -> bytes:
        return f"{self.version} {self.generation}".encode()

    @classmethod
    def parse(cls, text: bytes) -> Self:
        version, generation = text.decode().split()
        return cls(int(version), generation)

    def check(self, script: ShardScript) -> None:
        script.expect(Refusal.REPLACED, script.keys.meta, {"epoch": self.encode()})


class ShardState(NamedTuple):
    epoch: Epoch | None
    manifest: bytes
    head: Head


def next_epoch(states: list[ShardState], generation: str | None = None) -> Epoch:
    newest = _newest(states).epoch
    return Epoch(newest.version + 1 if newest else 1, generation or secrets.token_hex(8))


def read_states(store: Store) -> list[ShardState]:
    """A swap that was cut short is finished first."""
    states = _read_states(store)
    newest = _newest(states)
    if newest.epoch and any(not each.epoch or each.epoch.generation != newest.epoch.generation for each in states):
        swap(store, states, newest.epoch, Manifest.parse(newest.manifest))
        return _read_states(store)
    return states


def read_epoch(store: Store) -> tuple[Epoch | None, Manifest | None, list[Head]]:
    """The model's epoch and manifest, if there is a model, and the heads of the items' feeds."""
    newest = _newest(states := read_states(store))
    _check_empty(store, states)
    if newest.epoch is None:
        return None, None, [state.head for state in states]
    if any(state.epoch and state.epoch.generation != newest.epoch.generation for state in states):
        if [state.epoch for state in _read_states(store)] != [state.epoch for state in states]:
            raise feed.FeedGap  # Yet another swap has begun.
        raise StreamRecError(
            "A node has lost its part of the model that `fit` or `restore` last stored. Run `stream-rec restore`."
        )
    return newest.epoch, Manifest.parse(newest.manifest), [state.head for state in states]


def store_manifest(store: Store, lease: Lease, revised: Callable[[Manifest | None], Manifest]) -> None:
    """Give every shard the manifest that follows from the stored one, unless all have it."""
    store.upgrade()
    while _new_manifests(store, revised):
        with lease.held():
            if scripts := _new_manifests(store, revised):
                store.call(UNSHARDED, "SET", store.format_key, FORMAT_MARKER)
            if not any(isinstance(reply, Refusal) for reply in run_scripts(store, scripts).values()):
                return


def swap(store: Store, states: list[ShardState], epoch: Epoch, manifest: Manifest) -> None:
    """Let each shard's staged keys of this epoch replace its live ones.

    Once one shard has swapped, whoever next reads the states swaps the others.
    """
    scripts, token = Scripts(store.keys), int(epoch.generation, 16) >> 1
    for shard, staged in enumerate(shard_keys(store.settings.key_prefix, staged=True)):
        script, keys, old = scripts[shard], store.keys[shard], states[shard]
        script.expect(Refusal.REPLACED, staged.meta, {"epoch": epoch.encode()})
        for key in keys.state(Manifest.parse(old.manifest).settings) if old.epoch else ():
            script.call("UNLINK", key)
        for key in keys.state(manifest.settings):
            script.call("UNLINK", key)
            script.move(staged.named(keys.name_of(key)), key)
        script.call("UNLINK", staged.meta)
        _begin_epoch(script, epoch, manifest, token)
    run_scripts(store, scripts)


def _new_manifests(store: Store, revised: Callable[[Manifest | None], Manifest]) -> Scripts:
    _check_empty(store, states := read_states(store))
    epoch, text, _ = _newest(states)
    manifest = revised(stored := Manifest.parse(text) if epoch else None)
    if not (epoch and stored and manifest.model_dump() == stored.model_dump()):
        epoch = next_epoch(states, epoch.generation if epoch else None)
    scripts, token = Scripts(store.keys), feed.new_token()
    for shard, state in enumerate(states):
        if state.epoch != epoch and (not state.epoch or state.epoch.generation == epoch.generation):
            _replace_manifest(scripts[shard], state, manifest)
            _begin_epoch(scripts[shard], epoch, manifest, token)
    return scripts


def _check_empty(store: Store, states: list[ShardState]) -> None:
    """A shard with no epoch is learned afresh, so it must hold nothing."""
    bare = {shard: store.keys[shard] for shard, state in enumerate(states) if state.epoch is None}
    checks = {
        shard: [("EXISTS", key) for key in (*keys.by_user, *keys.by_item, keys.meta)] for shard, keys in bare.items()
    }
    for shard, (*has_data, has_epoch) in store.run(checks).items():
        if any(has_data) and not has_epoch:
            raise StreamRecError(f"Some of the keys under {bare[shard].start} were deleted. Run `stream-rec restore`.")


def _replace_manifest(script: ShardScript, state: ShardState, manifest: Manifest) -> None:
    keys = script.keys
    script.expect(Refusal.REPLACED, keys.meta, {"epoch": state.epoch.encode() if state.epoch else b""})
    if state.epoch and Manifest.parse(state.manifest).settings.rolling_window != manifest.settings.rolling_window:
        for ring in (keys.errors, keys.hits):
            script.call("UNLINK", ring)
            script.call("HDEL", keys.counts, keys.name_of(ring))


def _begin_epoch(script: ShardScript, epoch: Epoch, manifest: Manifest, token: int) -> None:
    script.call("HSET", script.keys.meta, "epoch", epoch.encode(), "manifest", manifest.model_dump_json())
    feed.start(script, token)


def _read_states(store: Store) -> list[ShardState]:
    replies = store.on_each(lambda keys: [("HMGET", keys.meta, "epoch", "manifest", "items")])
    return [ShardState(epoch and Epoch.parse(epoch), manifest, head) for ((epoch, manifest, head),) in replies]


def _newest(states: list[ShardState]) -> ShardState:
    return max(states, key=lambda state: state.epoch or Epoch(0, ""))

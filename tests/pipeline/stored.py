"""Looking at what is in Redis, and putting a model there."""

from contextlib import closing

from stream_rec.settings import StoredSettings
from stream_rec.store.admin.install import Installer
from stream_rec.store.admin.staging import staged
from stream_rec.store.admin.stored_events import read_events
from stream_rec.store.commit.lease import CommitLease
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import Manifest
from stream_rec.store.users.reads import read_user


def stored_user(settings, user_id):
    item_cache = ItemCache(Store(settings))
    item_cache.refresh()
    return item_cache, read_user(item_cache.store, item_cache, user_id)[1]


def history(settings, user_id):
    """How many events the user has on each item, or None for no such user."""
    item_cache, user = stored_user(settings, user_id)
    return user and {item_cache.items.id(entry["item"]): entry["count"] for entry in user.history}


def store_model(settings, model, user_ids, item_ids):
    """Put this very model in the live one's place."""
    with closing(Store(settings, BULK_SECONDS)) as store, staged(store) as staging:
        lease = CommitLease(store)
        manifest = (store.manifest() or Manifest(settings=StoredSettings())).amended(settings)
        ids = {user_key(manifest.secret, user_id): user_id for user_id in user_ids}
        with lease.watching() as transaction:
            installer = Installer(store, staging, read_events(store), model, manifest)
            installer.stage(item_ids, list(ids), ids)
            installer.swap_in(lease, transaction, int(model.users["events"].sum()))


def empty_redis(settings):
    with closing(Store(settings)) as store, store.client() as client:
        client.delete(*client.scan_iter(store.keys.named("*")))


def contents(settings, but=("head", "feed", "turn")):
    """Every key under the prefix, by name, with its value."""
    store = Store(settings)
    with store.client() as client:
        readers = {
            b"string": client.get,
            b"hash": client.hgetall,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
            b"stream": client.xrange,
            b"none": lambda _: None,  # Deleted since the scan.
        }
        keys = {store.keys.name_of(key.decode()): key for key in client.scan_iter(store.keys.named("*"))}
        return {name: readers[client.type(key)](key) for name, key in keys.items() if name not in but}

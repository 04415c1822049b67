"""Looking at what is in Redis, and putting a model there."""

from collections import defaultdict
from contextlib import closing
from itertools import count

from stream_rec.model.item_names import item_keys
from stream_rec.settings import StoredSettings
from stream_rec.store.admin.backup_file import records_of
from stream_rec.store.admin.install import Installer, Trained
from stream_rec.store.admin.staging import staged
from stream_rec.store.admin.stored_events import read_events
from stream_rec.store.connection import BULK_SECONDS, Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import Manifest
from stream_rec.store.users.details import Details
from stream_rec.store.users.reads import attributes_of, read_whole, scan_records, unpack_users
from stream_rec.store.users.records import details_of, id_of

COORDINATING = ("meta", "feed:users", "feed:items", "lease", "turn")


def _whole(item_cache, user_id):
    key = user_key(item_cache.manifest.secret, user_id)
    return read_whole(item_cache.store, [key])[1].get(key)


def read_user(item_cache, user_id):
    return unpack_users(item_cache, [_whole(item_cache, user_id)])[0]


def read_attributes(item_cache, user_id):
    return attributes_of(_whole(item_cache, user_id))


def stored_items(settings):
    item_cache = ItemCache(Store(settings))
    item_cache.refresh()
    return item_cache


def stored_user(settings, user_id):
    item_cache = stored_items(settings)
    return item_cache, read_user(item_cache, user_id)


def history(settings, user_id):
    """How many events the user has on each item, or None for no such user."""
    item_cache, user = stored_user(settings, user_id)
    return user and {item_cache.items.id(entry["item"]): entry["count"] for entry in user.history}


def all_records(store):
    return [record for chunk in scan_records(store) for record in chunk.values()]


def all_details(settings):
    return [Details.parse(details_of(record)) for record in all_records(Store(settings)) if details_of(record)]


def stored_ids(settings):
    return sorted(filter(None, (id_of(record).decode() for record in all_records(Store(settings)))))


def store_model(settings, model, user_ids, item_ids):
    """Put this very model in the live one's place."""
    with closing(Store(settings, BULK_SECONDS)) as store:
        manifest = (store.manifest() or Manifest(settings=StoredSettings())).amended(settings)
        ids = {user_key(manifest.secret, user_id): user_id for user_id in user_ids}
        with staged(store, manifest) as staging, staging.lease.held():
            Installer(
                staging, read_events(store), Trained(model, item_keys(item_ids), list(ids), item_ids, ids)
            ).stage()
            staging.swap_in()


def keys_in(store, shard):
    keys = store.keys[shard]
    return [key.decode() for key in store.run({shard: [("EXISTS", keys.meta), ("KEYS", keys.named("*"))]})[shard][1]]


def empty_redis(settings):
    with closing(Store(settings)) as store:
        found = {shard: keys_in(store, shard) for shard in range(len(store.keys))}
        store.run({shard: [("UNLINK", *keys)] for shard, keys in found.items() if keys})


def stored_bytes(store, names=None):
    """Of the keys with these names, or of all."""
    return sum(
        store.call(shard, "MEMORY", "USAGE", key, "SAMPLES", 0) or 0
        for shard, keys in enumerate(store.keys)
        for key in keys_in(store, shard)
        if names is None or keys.name_of(key) in names
    )


def contents(settings, but=COORDINATING):
    """For each name of a key, what all shards hold under it, by shard and field."""
    found = defaultdict(dict)
    with closing(Store(settings)) as store:
        for shard, keys in enumerate(store.keys):
            for key in keys_in(store, shard):
                if (name := keys.name_of(key)) in but:
                    continue
                if name.startswith("feed:"):
                    found[name][shard] = store.call(shard, "XRANGE", key, "-", "+")
                for record in records_of(store, shard, key, name):
                    found[name] |= {
                        (shard, at): value for at, value in zip(record.fields or count(), record.values, strict=False)
                    }
    return dict(found)

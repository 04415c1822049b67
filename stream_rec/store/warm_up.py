"""Compiling the kernels that store and read rows, or loading them from their cache."""

import numpy as np

from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.settings import StoredSettings
from stream_rec.store.commit.scripts import Scripts
from stream_rec.store.items.parts import ItemCodec
from stream_rec.store.keys import USER_KEY_BYTES, shard_keys
from stream_rec.store.users.records import UserCodec, UsersToWrite, record_of_details


def warm_up_codec() -> None:
    settings, names = StoredSettings(), ItemNames()
    model, items, users = Model(settings, settings.rating_scale), ItemCodec(settings), UserCodec(settings)
    names.extend(names.unknown("a"))
    model.reserve(1, 1)
    items.unpack_shared(items.pack_shared(model.shared, names), names, None)
    one = UsersToWrite(np.zeros(1, np.int32), [bytes(USER_KEY_BYTES)], [b"a"], np.ones(1, bool), ())
    users.write(Scripts(shard_keys("")), model.user_table, names, one, version=1)
    users.unpack([[record_of_details(bytes(4))]], names, None)

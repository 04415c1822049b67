"""What format 1 stored still opens. Never write `format-1.backup` again: add a format, and a migration."""

import json
import time
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.model.state.rows import ENTRY, SHARED, row_types
from stream_rec.store.admin.restore import restore
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import user_key
from stream_rec.store.manifest import FORMAT
from stream_rec.store.users.reads import read_attributes
from tests.harness import consuming, send
from tests.pipeline.stored import history, stored_user

HERE = Path(__file__).parent


def layout():
    kinds = dict(zip(("user", "item", "entry", "shared"), (*row_types(ModelSettings()), ENTRY, SHARED), strict=True))
    return {
        name: " ".join(
            f"{field}@{at}:{kind.base.str}*{np.prod(kind.shape, dtype=int)}" for field, (kind, at) in row.fields.items()
        )
        for name, row in kinds.items()
    }


def test_the_rows_are_laid_out_as_their_format_says():
    assert layout() == json.loads((HERE / f"format-{FORMAT}.json").read_text())


def test_format_2_reads_the_rows_of_format_1_as_they_are():
    first, second = ((HERE / f"format-{number}.json").read_text() for number in (1, 2))
    assert second.replace("partition_id@", "spare@").replace("excess_noise@", "unrest@") == first


def test_a_backup_of_format_1_opens_whole_and_goes_on_learning(settings):
    store = Store(settings)
    restore(store, HERE / "format-1.backup")
    assert read_figures(store)[:5] == (72, 1, 0, 2, 70)
    item_cache, user = stored_user(settings, "light")
    assert user.history["rating"].tolist() == pytest.approx([4.5, np.nan], nan_ok=True)
    assert item_cache.catalog[item_cache.items.index("0")][:2] == ("Tent", ("Camping",))
    assert item_cache.model.items["events"].sum() == 72
    assert read_attributes(store, item_cache, "light") == {"city": "Oslo"}
    with consuming(settings):
        click = {"item_id": 0, "type": "click", "timestamp": 1e9}
        send(settings, [click | {"user_id": "heavy"}, click | {"user_id": "erased"}])
    assert history(settings, "heavy") == {str(item): 1 for item in range(70)} | {"0": 2}
    assert history(settings, "erased") is None
    assert store.manifest().format == FORMAT


def test_the_event_ids_and_ab_counts_of_format_1_still_hold(settings):
    store = Store(settings)
    restore(store, HERE / "format-1.backup")
    digest = blake2b(user_key(store.manifest().secret, "light") + b"7f3a", digest_size=12).digest()
    with store.client() as client:
        client.zadd(store.keys.named("event_ids"), {digest: time.time()})
        client.hset(store.keys.named("variants"), "clicks:hot", 3)
    with consuming(settings):
        send(settings, [{"user_id": "light", "item_id": "again", "type": "click", "event_id": "7f3a"}])
    assert "again" not in history(settings, "light")
    assert read_figures(store).tests[0].variants["hot"]["clicks"] == 3

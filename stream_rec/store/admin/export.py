"""The factors as Parquet, for use elsewhere."""

from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.model.batch import Records
from stream_rec.model.state.rows import CATALOGUED, UNSEEN
from stream_rec.store.connection import Store
from stream_rec.store.items.cache import ItemCache
from stream_rec.store.users.reads import scan_records, unpack_rows
from stream_rec.store.users.records import id_of

_USER_VECTORS = {"factors": "factors", "implicit_sum": "factors", "taste": "ranking_factors"}
_ITEM_VECTORS = {"factors": "factors", "implicit": "factors", "target": "ranking_factors", "context": "ranking_factors"}
"""Each with the setting that gives its length, since rows are padded."""


def export(store: Store, folder: Path) -> tuple[int, int]:
    """Return how many users and items were written. Consumers may be running, so rows can be moments apart."""
    item_cache = ItemCache(store)
    item_cache.refresh()
    if item_cache.epoch is None:
        raise store.no_model()
    kinds, events = item_cache.model.items["kind"], item_cache.model.items["events"]
    listed = np.flatnonzero((kinds == CATALOGUED) | ((kinds == UNSEEN) & (events > 0)))
    items = _table(
        item_cache,
        "item_id",
        [item_cache.items.id(row) for row in listed.tolist()],
        item_cache.model.items[listed],
        _ITEM_VECTORS,
    )
    tables = []
    for chunk in chain([{}], scan_records(store)):
        keys, rows = unpack_rows(item_cache, chunk)
        tables.append(
            _table(item_cache, "user_id", [id_of(chunk[key]).decode() or None for key in keys], rows, _USER_VECTORS)
        )
    users = pl.concat(tables).drop_nulls("user_id").unique("user_id")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        items.write_parquet(folder / "items.parquet")
        users.write_parquet(folder / "users.parquet")
    except OSError as error:
        raise StreamRecError(f"Cannot write to {folder}: {error}") from None
    return len(users), len(items)


def _table(
    item_cache: ItemCache, id_name: str, ids: list[str | None], rows: Records, vectors: dict[str, str]
) -> pl.DataFrame:
    lengths = {name: getattr(item_cache.manifest.settings, setting) for name, setting in vectors.items()}
    columns = {name: rows[name] for name in ("events", "bias")}
    columns |= {name: rows[name][:, :length] for name, length in lengths.items() if length}
    return pl.DataFrame(
        [pl.Series(id_name, ids, pl.String), *(pl.Series(name, np.array(column)) for name, column in columns.items())]
    )

"""The file of `Recommender.save`: NumPy's ZIP of arrays, with a header in JSON. Reading it runs no code."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.model.model import Model
from stream_rec.model.named_items import NamedItems
from stream_rec.store.admin.private_files import writing_privately
from stream_rec.store.manifest import FORMAT


class _Header(BaseModel):
    format: int
    settings: ModelSettings
    rules: EventRules
    user_ids: list[str]
    item_names: list[bytes]
    catalog: dict[int, bytes]
    attributes: dict[str, dict[str, Any]]
    scenarios: list[dict[str, Any]]


class SavedModel(NamedTuple):
    items: NamedItems
    rules: EventRules
    user_ids: list[str]
    attributes: dict[str, dict[str, Any]]
    scenarios: list[dict[str, Any]]


def write_model(path: Path, saved: SavedModel) -> None:
    items, model = saved.items, saved.items.model
    header = _Header(
        format=FORMAT,
        settings=model.settings,
        rules=saved.rules,
        user_ids=saved.user_ids,
        item_names=items.names.stored_names(range(len(items.names))),
        catalog={item: entry.encode() for item, entry in items.entries.items()},
        attributes=saved.attributes,
        scenarios=saved.scenarios,
    )
    text = np.frombuffer(header.model_dump_json().encode(), np.uint8)
    with writing_privately(path) as file:
        np.savez(file, header=text, allow_pickle=False, **model.to_arrays())


def read_model(path: Path) -> SavedModel:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if zipfile.ZipFile(file).testzip():  # NumPy would parse an array's header before its checksum is known.
                raise ValueError("a checksum is wrong")
            fields = json.loads(archive["header"].tobytes())
            if fields["format"] != FORMAT:
                raise StreamRecError(f"{path} has format {fields['format']}, and this release reads format {FORMAT}.")
            header = _Header(**fields)
            model = Model(header.settings, header.rules.rating_scale)
            model.load_arrays({name: archive[name] for name in model.to_arrays()})
            if (len(model.users), len(model.items)) != (len(header.user_ids), len(header.item_names)):
                raise ValueError("the ids do not match the rows")
            items = NamedItems(model)
            items.names.extend(header.item_names)
            items.entries = {item: CatalogEntry.parse(text) for item, text in header.catalog.items()}
    except OSError as error:
        raise StreamRecError(f"Cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError):
        raise StreamRecError(f"{path} is damaged, cut short, or was not written by Recommender.save.") from None
    return SavedModel(items, header.rules, header.user_ids, header.attributes, header.scenarios)

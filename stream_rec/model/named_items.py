"""A model's items by their ids, with what the catalogue says of them."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry, fields_of
from stream_rec.contracts.events import ItemUpdate
from stream_rec.model.batch import Indices
from stream_rec.model.content.terms import with_terms
from stream_rec.model.item_names import ItemNames, category_tags
from stream_rec.model.model import Model
from stream_rec.model.state.rows import ROW_TAGS


def tags_of(entry: CatalogEntry) -> list[str]:
    return category_tags(entry.categories[:ROW_TAGS])


def apply_entry(model: Model, names: ItemNames, item: int, entry: CatalogEntry) -> None:
    """Let the model follow an item's catalogue entry. Its tags must have rows."""
    model.content.put(item, entry.terms)
    if entry.deleted:
        model.catalog.forget_item(item)
    else:
        model.catalog.describe_item(item, names.tags(tags_of(entry)))


class NamedItems:
    """For a model that is held in memory alone. Consumers keep the same in Redis."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = ItemNames()
        self.entries: dict[int, CatalogEntry] = {}
        self.described: set[int] = set()
        """The items that have been put since their reader last cleared this."""

    def admit(self, item_ids: Sequence[str], tags: Iterable[str] = ()) -> Indices:
        """The rows of these items. Those that are new get one, in this order, and so do new tags."""
        self.names.extend(self.names.unknown(item_ids, tags))
        self.model.reserve(0, len(self.names))
        return np.fromiter(map(self.names.by_id.__getitem__, item_ids), np.int32, len(item_ids))

    def put(self, updates: Sequence[ItemUpdate]) -> None:
        tags = category_tags(name for update in updates for name in update.get("categories", ()))
        items = self.admit([str(update["item_id"]) for update in updates], tags)
        self.described.update(items.tolist())
        for item, update in zip(items.tolist(), updates, strict=True):
            old = self.entries.get(item) or CatalogEntry()
            self.entries[item] = with_terms(old.changed(fields_of(update)), old)
            apply_entry(self.model, self.names, item, self.entries[item])

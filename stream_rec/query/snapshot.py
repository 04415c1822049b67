"""The items as a list sees them: the model, the catalogue and, for a large model, indexes over both."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model import scoring
from stream_rec.model.batch import Indices
from stream_rec.model.item_names import ItemNames
from stream_rec.model.model import Model
from stream_rec.query.index.catalog import CatalogIndex
from stream_rec.query.index.cosine import CosineIndex
from stream_rec.query.index.ranking import RankingIndex

_CHUNK = 20_000


class Snapshot:
    """It shares the model's memory, so call `update`, or make a new one, after the model has changed.

    Without indexes a snapshot is quick to make, and a list scores every item. Lists are the same either way.
    """

    def __init__(
        self,
        model: Model,
        names: ItemNames | None = None,
        entries: Mapping[int, CatalogEntry] | None = None,
        indexed: bool = False,
    ) -> None:
        self.model = model
        self.names = ItemNames() if names is None else names
        self.catalog = CatalogIndex(model, self.names, {} if entries is None else entries)
        self.ranking_index: RankingIndex | None = None
        self.similarity_index: CosineIndex | None = None
        self._size = len(model.items)
        if indexed:
            self.ranking_index = RankingIndex(model)
            width = scoring.similarity_vectors(model, np.zeros(0, np.int32)).shape[1]
            self.similarity_index = CosineIndex(width, self._size * 3 // 2)
            self._index_similarity(np.arange(self._size, dtype=np.int32))

    def update(self, changed: Indices, described: Collection[int] = ()) -> None:
        """Take in the changed rows, any new ones, and the items with new catalogue entries."""
        items = np.concatenate([changed, np.arange(self._size, len(self.model.items), dtype=np.int32)])
        self._size = len(self.model.items)
        self.catalog.update(items, described)
        if self.ranking_index:
            self.ranking_index.update(items)
        self._index_similarity(items)

    def unlocked(self) -> AbstractContextManager[None]:
        """A block for slow work, in which other threads may use the snapshot and update it."""
        return nullcontext()

    def _index_similarity(self, items: Indices) -> None:
        for start in range(0, len(items), _CHUNK):
            if self.similarity_index:
                chunk = items[start : start + _CHUNK]
                self.similarity_index.put(chunk, scoring.similarity_vectors(self.model, chunk))

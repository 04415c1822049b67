"""The nearest rows by cosine, among rows that keep changing."""

import numpy as np

from stream_rec.model.batch import Floats, Indices
from stream_rec.model.state.rows import padded
from stream_rec.model.top import unit_rows
from stream_rec.query.index.blocks import BaseScores, BlockIndex, ItemFilter, Ranked, SearchQuery


class CosineIndex:
    def __init__(self, width: int, size: int = 0) -> None:
        self._directions = np.zeros((0, padded(width)), np.float32)
        self._grow(size)

    def put(self, rows: Indices, vectors: Floats) -> None:
        size = int(rows.max(initial=-1)) + 1
        if size > len(self._directions):
            self._grow(2 * size)
        self._directions[rows] = self._unit(vectors)
        self._blocks.update(rows, self._directions)

    def nearest(self, vector: Floats, item_filter: ItemFilter, n: int) -> Ranked:
        """A zero vector has a cosine of 0 with everything."""
        (items, cosines), _ = self._blocks.search(
            SearchQuery(self._unit(vector[None])[0]), self._base_scores, item_filter, n
        )
        return Ranked(items, cosines.clip(-1, 1))

    def _grow(self, size: int) -> None:
        old = self._directions
        self._blocks = blocks = BlockIndex(np.arange(len(old), dtype=np.int32), old, room=size)
        self._directions = np.zeros((blocks.capacity, old.shape[1]), np.float32)
        self._directions[: len(old)] = old
        self._base_scores = BaseScores(
            np.zeros(blocks.count, "f4"), np.ones(blocks.count, bool), np.zeros(blocks.capacity, "f4")
        )

    def _unit(self, vectors: Floats) -> Floats:
        return np.pad(unit_rows(vectors), ((0, 0), (0, self._directions.shape[1] - vectors.shape[1])))

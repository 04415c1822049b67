"""Each item's terms, and each term's items. Every process builds this from the catalogue, so it is never merged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_rec.model.batch import Floats, Indices, Records
from stream_rec.model.content.terms import MOST_TERMS
from stream_rec.model.simd.compiling import inline, kernel
from stream_rec.model.state.history import extended, runs

_TERM = np.dtype(
    [
        *((name, "i4") for name in ("start", "size", "items")),
        ("log_items", "f4"),
        # The reranker's notes, which hold while `stamp` is that of its workspace.
        ("stamp", "i8"),
        *((name, "f4") for name in ("last", "recent", "lasting", "mass")),
    ]
)
_ITEM = np.dtype([("length", "i4"), ("terms", "i4", MOST_TERMS), ("places", "i4", MOST_TERMS)])


class ContentArrays(NamedTuple):
    terms: Records
    items: Records
    """Each item's terms, and its place among each one's postings. It may be shorter than the table of items."""
    postings: Indices
    """A block for each term, which holds item·MOST_TERMS + the term's place in that item."""
    described: Floats
    """One number: how many items have terms."""


@inline
def term_count(content: ContentArrays, item: int) -> int:
    return int(content.items[item].length) if item < len(content.items) else 0


@inline
def _resize(content: ContentArrays, term: int, change: int) -> int:
    """Returns the place in the term's block that was added or given up."""
    record = content.terms[term]
    record.items += change
    record.log_items = np.log2(max(record.items, 1))
    return int(record.items - (change > 0))


@kernel
def _put(content: ContentArrays, items: Indices, lengths: Indices, terms: Indices) -> None:
    first = 0
    for at, item in enumerate(items):
        own = content.items[item]
        content.described[0] += int(lengths[at] > 0) - int(own.length > 0)
        for place in range(own.length):
            start = content.terms[own.terms[place]].start
            moved = content.postings[start + _resize(content, own.terms[place], -1)]
            content.postings[start + own.places[place]] = moved
            content.items[moved // MOST_TERMS].places[moved % MOST_TERMS] = own.places[place]
        own.length = lengths[at]
        for place in range(own.length):
            own.terms[place] = term = terms[first + place]
            own.places[place] = _resize(content, term, 1)
            content.postings[content.terms[term].start + own.places[place]] = item * MOST_TERMS + place
        first += own.length


class ContentIndex:
    def __init__(self) -> None:
        self._arrays = ContentArrays(np.zeros(0, _TERM), np.zeros(0, _ITEM), np.zeros(0, np.int32), np.zeros(1, "f4"))
        self._numbers: dict[int, int] = {}
        self._used = 0
        self._waiting: dict[int, bytes] = {}

    def put(self, item: int, terms: bytes) -> None:
        """Replace the item's terms with these, from `terms_of`."""
        self._waiting[item] = terms

    def arrays(self) -> ContentArrays:
        """They hold until the next `put`. Puts wait until here, since many at once cost far less."""
        if self._waiting:
            waiting, self._waiting = self._waiting, {}
            self._take(np.fromiter(waiting, np.int32), list(waiting.values()))
        return self._arrays

    def to_arrays(self) -> dict[str, Records]:
        arrays = {f"content_{name}": array.copy() for name, array in self.arrays()._asdict().items()}
        arrays["content_terms"]["stamp"] = 0
        return arrays | {"content_hashes": np.fromiter(self._numbers, np.uint32)}

    def load_arrays(self, arrays: Mapping[str, Records]) -> None:
        self._arrays = ContentArrays._make(arrays[f"content_{name}"].copy() for name in ContentArrays._fields)
        self._numbers = {term: number for number, term in enumerate(arrays["content_hashes"].tolist())}
        self._used = int((self._arrays.terms["start"] + self._arrays.terms["size"]).max(initial=0))

    def _take(self, items: Indices, packed: list[bytes]) -> None:
        hashes, places, counts = np.unique(
            np.frombuffer(b"".join(packed), "<u4"), return_inverse=True, return_counts=True
        )
        numbers = np.array([self._numbers.setdefault(term, len(self._numbers)) for term in hashes.tolist()], np.int32)
        self._reserve(terms=len(self._numbers), items=int(items.max()) + 1)
        self._grow_blocks(numbers, self._arrays.terms["items"][numbers] + counts)
        _put(self._arrays, items, np.array([len(terms) // 4 for terms in packed], np.int32), numbers[places])

    def _grow_blocks(self, numbers: Indices, wanted: Records) -> None:
        """Move the blocks that are too small to the free end of the postings."""
        terms = self._arrays.terms
        full = wanted > terms["size"][numbers]
        numbers, sizes = numbers[full], wanted[full] * 3 // 2
        starts, lengths = self._used + sizes.cumsum() - sizes, terms["items"][numbers]
        self._used += int(sizes.sum())
        self._reserve(postings=self._used)
        self._arrays.postings[runs(starts, lengths)] = self._arrays.postings[runs(terms["start"][numbers], lengths)]
        terms["start"][numbers], terms["size"][numbers] = starts, sizes

    def _reserve(self, **lengths: int) -> None:
        for name, length in lengths.items():
            if length > len(array := getattr(self._arrays, name)):
                self._arrays = self._arrays._replace(**{name: extended(array, max(length, len(array) * 3 // 2))})

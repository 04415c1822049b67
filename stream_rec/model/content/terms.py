"""From an item's categories, properties, words and embedding to its terms, which are 32-bit hashes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, pairwise
from operator import attrgetter
from zlib import crc32

import numpy as np

from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.model.batch import Floats

MOST_TERMS = 64
_MOST_LABELS, _FIRST_WORDS = 24, 16
_DIRECTIONS, _EMBEDDING_TERMS = 1_024, 16
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
"""Thai, Japanese and Chinese put no spaces between words, so each pair of their characters counts as one."""
_MARKUP = re.compile(r"<[^<>]*>|&\w+;")


_content_of = attrgetter("title", "categories", "description", "properties", "embedding")


def with_terms(entry: CatalogEntry, old: CatalogEntry) -> CatalogEntry:
    """An entry that was changed from `old`, with its terms brought up to date."""
    return entry if _content_of(entry) == _content_of(old) else entry._replace(terms=terms_of(entry))


def terms_of(entry: CatalogEntry) -> bytes:
    """The first `MOST_TERMS` distinct ones. The description gives its most telling words first."""
    title, counts = _words(entry.title or ""), Counter(_words(_MARKUP.sub(" ", entry.description or "")))
    telling = sorted(counts, key=lambda word: -counts[word] * len(word) ** 2)
    terms = chain(
        _embedding_terms(entry.embedding),
        islice(_labels(entry), _MOST_LABELS),
        title,
        telling[:_FIRST_WORDS],
        map(" ".join, pairwise(title)),
        telling,
    )
    return np.array([crc32(term.encode()) for term in islice(dict.fromkeys(terms), MOST_TERMS)], "<u4").tobytes()


def _words(text: str) -> list[str]:
    found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return [pair or (word.removesuffix("s") if len(word) > 3 else word) for pair, word in found]  # Most plurals.


def _labels(entry: CatalogEntry) -> Iterator[str]:
    yield from (f"category:{category}" for category in entry.categories)
    for name, value in sorted(entry.properties.items()):
        if isinstance(value, list):
            yield from (f"{name}={member}" for member in value)
        elif isinstance(value, str | bool):
            yield f"{name}={value}"
        else:
            yield f"{name}~{math.frexp(value)[1] if value else None}"  # Numbers are alike within a factor of two.


def _embedding_terms(embedding: bytes | None) -> list[str]:
    """The random directions that the vector follows most. The greater two vectors' cosine, the more they share."""
    vector = np.frombuffer(embedding or b"", "<f4")
    if not vector.any():
        return []
    projections = _directions(len(vector)) @ (vector / np.abs(vector).max())
    nearest = np.sort(np.argpartition(-np.abs(projections), _EMBEDDING_TERMS)[:_EMBEDDING_TERMS])
    return [f"embedding:{len(vector)}:{at}:{projections[at] > 0}" for at in nearest]


@lru_cache(maxsize=4)
def _directions(length: int) -> Floats:
    # NumPy promises that only this generator's stream will never change, and stored terms depend on it.
    return np.random.RandomState(length).standard_normal((_DIRECTIONS, length)).astype(np.float32)

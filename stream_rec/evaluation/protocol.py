"""The evaluation protocol: which events of a log every method is tested on, and how its output is scored."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_rec.contracts.events import ItemUpdate
from stream_rec.evaluation.pages import PAGES, TOP, Page, Sample, UserEvents, evenly_spaced, sameness, sample_pages
from stream_rec.model.batch import MISS, EventBatch
from stream_rec.model.simd.compiling import kernel
from stream_rec.model.top import top_n

RANKED_EVENTS = 20_000
"""The sample takes every k-th event, with the largest k that leaves at least this many."""
COVERAGE_LISTS = 1_000
Scale = tuple[float, float]
PageLists = dict[int, np.ndarray]
"""Top tens, by their numbers in `Protocol.samples`."""


class ItemData(NamedTuple):
    """The ids of a log's items, by their numbers, and a catalogue that may describe more."""

    ids: Sequence[str]
    catalog: Sequence[ItemUpdate]


class MethodOutput(NamedTuple):
    """One method's output for each event, made before it learned that event. None where it has no such output."""

    predicted: np.ndarray | None = None
    """A rating for each event of the log."""
    ranks: np.ndarray | None = None
    """For each of `Protocol.ranked`, the item's rank from 1, or `MISS`."""
    shown: np.ndarray | None = None
    """The top tens at `Protocol.listed`, end to end."""
    pages: PageLists | None = None


class StreamFigures(NamedTuple):
    home: float | None
    discovery: float | None
    product_page: float | None
    sameness: float | None
    rmse: float | None
    mae: float | None
    hit_rate_at_10: float | None
    ndcg_at_10: float | None
    coverage: float | None


class Protocol:
    """A log in time order, with the events on which lists are scored."""

    def __init__(self, events: EventBatch, rating_scale: Scale, item_data: ItemData | None = None) -> None:
        self.item_data = item_data
        self.events = events
        self.rating_scale = rating_scale
        self.user_count = int(events.users.max()) + 1
        self.item_count = int(events.items.max()) + 1
        self.rated = np.flatnonzero(~np.isnan(events.ratings))

        self._known_from = np.full(self.item_count, len(self))
        np.minimum.at(self._known_from, events.items, np.arange(len(self)))
        self.first_events = np.flatnonzero(pl.Series(pair_codes(events)).is_first_distinct().to_numpy())
        """Positions of the events whose item is new to their user."""
        scored = self.first_events[self.first_events >= len(self) / 5]
        self.ranked = scored[:: max(1, len(scored) // RANKED_EVENTS)]
        """Positions of the events whose item is ranked."""
        self.listed = evenly_spaced(self.ranked, COVERAGE_LISTS)
        """The ranked events at which a top ten is also made. Coverage grows with their number, so that is fixed."""

    def __len__(self) -> int:
        return len(self.events.users)

    @cached_property
    def by_user(self) -> UserEvents:
        return UserEvents(self.events)

    @cached_property
    def samples(self) -> list[Sample]:
        return sample_pages(self.events, self.by_user)

    def page_hit_rate(self, lists: PageLists, page: Page, start: int = 0, stop: float = np.inf) -> float | None:
        samples = ((self.samples[number], listed) for number, listed in lists.items())
        hits = [
            not set(sample.wanted.tolist()).isdisjoint(listed.tolist())
            for sample, listed in samples
            if sample.page == page and start <= sample.position < stop
        ]
        return sum(hits) / len(hits) if hits else None

    def met_before(self, position: int) -> np.ndarray:
        """The items that this event's user has met so far."""
        starts, positions, items = self._first_events_by_user
        start, stop = starts[self.events.users[position] :][:2]
        return np.asarray(items[start : start + positions[start:stop].searchsorted(position)])

    def top_ten(self, position: int, scores: np.ndarray) -> np.ndarray:
        allowed = self._known_from[: len(scores)] < position
        allowed[self.met_before(position)] = False
        return top_n(scores, TOP, allowed)

    def rank_events(self, scores_by_event: Iterable[np.ndarray]) -> MethodOutput:
        """Turn scores for all items, one array for each of `ranked`, into ranks and lists."""
        ranks, shown, listed = [], [np.empty(0, np.int32)], set(self.listed.tolist())
        for position, scores in zip(self.ranked.tolist(), scores_by_event, strict=True):
            item = self.events.items[position]
            ranks.append(_rank(scores, item, self._known_from, position, self.met_before(position)))
            if position in listed:
                shown.append(self.top_ten(position, scores))
        return MethodOutput(ranks=np.array(ranks, np.int32), shown=np.concatenate(shown))

    def figures(self, answers: MethodOutput, start: int = 0, stop: int | None = None) -> StreamFigures:
        """Scores over the events from `start` to `stop`. Sameness and coverage are those of the whole log."""
        span = start, len(self) if stop is None else stop
        rmse = mae = hit_rate = ndcg = coverage = None
        rated = self.rated[slice(*self.rated.searchsorted(span))]
        if answers.predicted is not None and len(rated):
            rmse, mae = rating_errors(answers.predicted[rated].clip(*self.rating_scale), self.events.ratings[rated])
        if answers.ranks is not None and len(ranks := answers.ranks[slice(*self.ranked.searchsorted(span))]):
            hits = ranks[ranks <= TOP]
            hit_rate, ndcg = len(hits) / len(ranks), float(np.sum(1 / np.log2(hits + 1))) / len(ranks)
        if answers.shown is not None and len(self.listed):
            coverage = np.count_nonzero(np.unique(answers.shown) < self.item_count) / self.item_count
        lists = answers.pages or {}
        home, discovery, product_page = (self.page_hit_rate(lists, page, *span) for page in PAGES)
        products = [listed for number, listed in lists.items() if self.samples[number].page == "product_page"]
        return StreamFigures(
            home, discovery, product_page, sameness(products) if products else None, rmse, mae, hit_rate, ndcg, coverage
        )

    def stretches(self, count: int) -> list[tuple[int, int]]:
        """The log cut into at most `count` even parts, as starts and stops."""
        return list(pairwise(np.unique(np.linspace(0, len(self), count + 1, dtype=int)).tolist()))

    @cached_property
    def _first_events_by_user(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        users = self.events.users[self.first_events]
        by_user = self.first_events[np.argsort(users, kind="stable")]
        starts = np.concatenate([[0], np.bincount(users, minlength=self.user_count).cumsum()])
        return starts, by_user, self.events.items[by_user]


def pair_codes(events: EventBatch) -> np.ndarray:
    """One number for each event, which identifies its pair of user and item."""
    return events.users.astype(np.int64) << 32 | events.items


def select(events: EventBatch, which: slice | np.ndarray) -> EventBatch:
    return EventBatch._make(column[which] for column in events)


def rating_errors(predicted: np.ndarray, ratings: np.ndarray) -> tuple[float, float]:
    """RMSE and MAE."""
    errors = predicted.astype(np.float64) - ratings
    return float(np.sqrt(np.mean(errors**2))), float(np.mean(np.abs(errors)))


@kernel
def _rank(scores: np.ndarray, item: int, known_from: np.ndarray, position: int, met: np.ndarray) -> int:
    """Every other item that does not score below this one ranks ahead of it, so ties and NaN count against it."""
    if known_from[item] >= position:
        return MISS
    own = scores[item]
    rank = 0
    for rival in range(len(scores)):
        rank += (known_from[rival] < position) & (not scores[rival] < own)
    for rival in met:
        rank -= not scores[rival] < own
    return rank

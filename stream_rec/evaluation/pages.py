"""The places where a site shows lists, sampled from the later half of a log, and what is a hit in each."""

from typing import Literal, NamedTuple

import numpy as np

from stream_rec.contracts.type_bits import VISIT_SECONDS
from stream_rec.model.batch import EventBatch
from stream_rec.model.state.rows import NONE

Page = Literal["home", "discovery", "product_page"]
PAGES: tuple[Page, ...] = ("home", "discovery", "product_page")
SAMPLES = 2_000
TOP = 10


class Sample(NamedTuple):
    """A list that is asked for just before the event at `position`."""

    position: int
    page: Page
    wanted: np.ndarray
    """The list is a hit if it holds any of these items."""
    anchor: int = NONE
    """The item whose page it is."""


class UserEvents:
    """A log's positions, user by user."""

    def __init__(self, events: EventBatch) -> None:
        self._users = events.users
        self.positions = np.argsort(events.users, kind="stable")
        self.places = np.argsort(self.positions)
        """Of each position in `positions`."""
        self._starts = np.append(0, np.bincount(events.users).cumsum())

    def before(self, position: int) -> np.ndarray:
        """The positions of the earlier events of this event's user."""
        return self.positions[self._starts[self._users[position]] : self.places[position]]


def evenly_spaced(values: np.ndarray, most: int) -> np.ndarray:
    return np.asarray(values[np.linspace(0, len(values) - 1, min(len(values), most), dtype=int)])


def sample_pages(events: EventBatch, by_user: UserEvents) -> list[Sample]:
    """In the order of their positions."""
    order, rated = by_user.positions, events.ratings[~np.isnan(events.ratings)]
    items, later = events.items[order], order > len(order) // 2
    wanted = ((events.weights > 0) & ~(events.ratings < (rated.mean() if len(rated) else 0)))[order]
    has_past = np.append(False, np.diff(events.users[order]) == 0)
    goes_on = has_past & np.append(False, np.diff(events.times[order]) <= VISIT_SECONDS)
    visit_starts = np.append(np.flatnonzero(~goes_on), len(order))

    samples = []
    for position in evenly_spaced(np.sort(order[later & has_past & ~goes_on]), SAMPLES).tolist():
        first = by_user.places[position]
        visit = slice(first, visit_starts[visit_starts.searchsorted(first) + 1])
        sought = items[visit][wanted[visit]]
        new = np.setdiff1d(sought, events.items[by_user.before(position)])
        samples += [Sample(position, "home", sought), Sample(position, "discovery", new)]
    moves_on = later & goes_on & wanted & (items != np.roll(items, 1))
    for position in evenly_spaced(np.sort(order[moves_on]), SAMPLES).tolist():
        place = by_user.places[position]
        samples.append(Sample(position, "product_page", items[place : place + 1], int(items[place - 1])))
    return sorted((sample for sample in samples if len(sample.wanted)), key=lambda sample: sample.position)


def sameness(lists: list[np.ndarray]) -> float:
    """The share of all places that the ten commonest items take. One list for every product scores 1."""
    counts = np.bincount(np.concatenate(lists), minlength=1)
    return float(np.sort(counts)[-TOP:].sum() / max(counts.sum(), 1))

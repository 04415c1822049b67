"""What a site could show with a few lines of code. Each baseline gives a list for the samples that it suits."""

import math
from collections.abc import Iterator

import numpy as np

from stream_rec.evaluation.counting_baselines import popularity
from stream_rec.evaluation.pages import PAGES, TOP
from stream_rec.evaluation.protocol import PageLists, Protocol
from stream_rec.model.top import top_n

HALF_LIVES = (30, 300, 3_000, 30_000, 300_000)
"""Of trending, in events."""
_FILLING_HALF_LIFE = 3_000
_WINDOW = 10
"""Two items occur together if one user met them within this many steps."""
_DAY = 86_400


def _user_samples(protocol: Protocol, half_life: float) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each list of a user's: its sample's number, their earlier events, the trends, and the allowed items."""
    numbers = [number for number, sample in enumerate(protocol.samples) if sample.page != "product_page"]
    positions, events = [protocol.samples[number].position for number in numbers], protocol.events
    for number, position, trends in zip(numbers, positions, popularity(protocol, positions, half_life), strict=True):
        past, allowed = protocol.by_user.before(position), trends > -math.inf
        settled = ~np.isnan(events.ratings[past]) | (events.weights[past] < 0)
        allowed[events.items[past if protocol.samples[number].page == "discovery" else past[settled]]] = False
        yield number, past, trends, allowed


def trending(protocol: Protocol) -> PageLists:
    """Each page gets the half-life that did best on it."""
    tried = [
        {number: top_n(trends, TOP, allowed) for number, _, trends, allowed in _user_samples(protocol, half_life)}
        for half_life in HALF_LIVES
    ]
    best = {page: max(tried, key=lambda lists: protocol.page_hit_rate(lists, page) or 0) for page in PAGES}
    return {number: best[protocol.samples[number].page][number] for number in tried[0]}


def own_items(protocol: Protocol) -> tuple[PageLists, PageLists]:
    """For the home page: the user's most recent items, and those that they met on most days. Trending fills both."""
    recent, frequent, events = {}, {}, protocol.events
    for number, past, trends, allowed in _user_samples(protocol, _FILLING_HALF_LIFE):
        if protocol.samples[number].page == "home":
            past = past[allowed[events.items[past]]][::-1]
            own, latest, places = np.unique(events.items[past], return_index=True, return_inverse=True)
            days = np.bincount(np.unique(np.stack([places, events.times[past] // _DAY]), axis=1)[0].astype(int))
            allowed[own] = False
            filling = top_n(trends, TOP, allowed)
            recent[number] = np.append(own[np.argsort(latest)], filling)[:TOP]
            frequent[number] = np.append(own[np.lexsort((latest, -days))], filling)[:TOP]
    return recent, frequent


def together(protocol: Protocol) -> PageLists:
    """For the product page: counts of what occurs near the item, over the fourth root of each one's own count."""
    events, by_user, lists = protocol.events, protocol.by_user, {}
    by_item = np.argsort(events.items, kind="stable")
    starts = np.append(0, np.bincount(events.items).cumsum())
    steps = np.setdiff1d(np.arange(-_WINDOW, _WINDOW + 1), 0)
    counts, counted = np.zeros(protocol.item_count), 0
    for number, (position, page, _, anchor) in enumerate(protocol.samples):
        if page == "product_page":
            np.add.at(counts, events.items[counted:position], 1)
            counted, own = position, by_item[starts[anchor] :][: int(counts[anchor]), None]
            near = by_user.positions[np.clip(by_user.places[own] + steps, 0, len(protocol) - 1)]
            weights = (events.users[near] == events.users[own]) * (near < position) / np.sqrt(np.abs(steps))
            scores = np.bincount(events.items[near].ravel(), weights.ravel(), protocol.item_count)
            scores[anchor] = 0
            found = np.flatnonzero(scores)
            lists[number] = found[top_n(scores[found] / counts[found] ** 0.25, TOP)]
    return lists

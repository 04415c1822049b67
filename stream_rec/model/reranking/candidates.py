"""Cheap sources of candidates: the user's own items, those that their last ones lead to, and those like them."""

import math

import numpy as np

from stream_rec.model.content.terms import MOST_TERMS
from stream_rec.model.ranking.features import is_listed
from stream_rec.model.ranking.popularity import ALL_TIME
from stream_rec.model.ranking.returns import is_hidden
from stream_rec.model.reranking.profile import DAY, Scene
from stream_rec.model.reranking.workspace import MOST_NOTED, note_of
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.state.rows import NONE, Record

FIRST_STAGE_ITEMS = 200
"""How many candidates the first stage gives a short list."""
_OWN_ITEMS, _VOTED_ITEMS, _ALIKE_ITEMS = 80, 60, 60
_POSTINGS = 8_000
"""How many postings a list may read. Each term gets its share of them, and one with more items is passed over."""


@inline
def may_list(scene: Scene, item: int, with_met: bool) -> bool:
    if not (0 <= item < scene.item_count and is_listed(scene.items.head[item], scene.params[0])):
        return False
    note = note_of(scene.workspace, item)
    if note.entry == NONE:
        return bool(note.recency == NONE)
    return with_met and not is_hidden(scene.users.head[scene.user], scene.history[note.entry], scene.now)


@inline
def take(scene: Scene, item: int, how: int) -> None:
    """Make the item a candidate, unless it is one. Its note keeps the first `how`, which is above 0."""
    state, note = scene.workspace.state[0], note_of(scene.workspace, item)
    if not note.taken:
        note.taken, state.candidates[state.candidate_count] = how, item
        state.candidate_count += 1


@inline
def _rounded(merit: float) -> float:
    """As the heap will store it, so that ties are seen."""
    return float(np.float32(merit))


@inline
def _is_worse(state: Record, place: int, item: int, merit: float) -> bool:
    """Ties go to the lower row, so that the result does not depend on the order of the offers."""
    return bool(state.best_merits[place] < merit or (state.best_merits[place] == merit and state.best[place] > item))


@inline
def would_keep(state: Record, most: int, item: int, merit: float) -> bool:
    return bool(state.best_count < most or _is_worse(state, 0, item, merit))


@inline
def _sift_up(state: Record, item: int, merit: float) -> int:
    place = int(state.best_count)
    state.best_count += 1
    while place > 0 and not _is_worse(state, (place - 1) // 2, item, merit):
        parent = (place - 1) // 2
        state.best[place], state.best_merits[place] = state.best[parent], state.best_merits[parent]
        place = parent
    return place


@inline
def _sift_down(state: Record, item: int, merit: float) -> int:
    place = 0
    while 2 * place + 1 < state.best_count:
        left, right = 2 * place + 1, min(2 * place + 2, state.best_count - 1)
        child = right if _is_worse(state, right, state.best[left], state.best_merits[left]) else left
        if not _is_worse(state, child, item, merit):
            break
        state.best[place], state.best_merits[place] = state.best[child], state.best_merits[child]
        place = child
    return place


@inline
def offer(state: Record, most: int, item: int, merit: float) -> None:
    """Keep the best `most` items, in a heap with the worst on top. Ask `would_keep` first."""
    place = _sift_up(state, item, merit) if state.best_count < most else _sift_down(state, item, merit)
    state.best[place], state.best_merits[place] = item, merit


@inline
def take_best(scene: Scene) -> None:
    state = scene.workspace.state[0]
    for place in range(state.best_count):
        take(scene, state.best[place], 1)
    state.best_count = 0


@subroutine
def take_own(scene: Scene, most: int) -> None:
    state, user = scene.workspace.state[0], scene.users.head[scene.user]
    for entry in scene.history:
        if entry.item >= 0 and not is_hidden(user, entry, scene.now):
            merit = _rounded(entry.habit / math.sqrt(1 + max(user.last_time - entry.time, 0.0) / DAY))
            if would_keep(state, most, entry.item, merit) and may_list(scene, entry.item, True):
                offer(state, most, entry.item, merit)
    take_best(scene)


@subroutine
def take_voted(scene: Scene, most: int, with_met: bool) -> None:
    state = scene.workspace.state[0]
    for item in state.noted[: state.noted_count]:
        note = scene.workspace.notes[item]
        merit = _rounded(note.votes + note.companion_votes)
        if merit > 0 and not note.taken and would_keep(state, most, item, merit) and may_list(scene, item, with_met):
            offer(state, most, item, merit)
    take_best(scene)


@subroutine
def take_alike(scene: Scene, most: int, with_met: bool) -> None:
    """By the terms that they share with the user's items, and then by their events."""
    state, content = scene.workspace.state[0], scene.content
    first = state.noted_count
    for number in state.terms[: state.term_count]:
        term = content.terms[number]
        if 0 < term.items * state.term_mass <= _POSTINGS * term.mass:
            for posting in content.postings[term.start : term.start + term.items]:
                note = note_of(scene.workspace, posting // MOST_TERMS)
                if note.overlap == 0 and state.noted_count < MOST_NOTED:
                    state.noted[state.noted_count] = posting // MOST_TERMS
                    state.noted_count += 1
                note.overlap += term.mass
    for item in state.noted[first : state.noted_count]:
        note = scene.workspace.notes[item]
        if not note.taken:
            events = scene.items.head[item].popularity[ALL_TIME]
            merit = _rounded(note.overlap * math.sqrt(math.sqrt((1 + events) / content.items[item].length)))
            if would_keep(state, most, item, merit) and may_list(scene, item, with_met):
                offer(state, most, item, merit)
    state.noted_count = first
    take_best(scene)


@inline
def take_proposals(scene: Scene, with_met: bool) -> None:
    """What a list adds to the best by the first stage's score."""
    if with_met:
        take_own(scene, _OWN_ITEMS)
    take_voted(scene, _VOTED_ITEMS, with_met)
    take_alike(scene, _ALIKE_ITEMS, with_met)

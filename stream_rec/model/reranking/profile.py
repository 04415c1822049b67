"""What is worked out once for a list: the user's tastes, their items, and the votes of their last ones."""

import math
from typing import NamedTuple

from stream_rec.contracts.type_bits import PURCHASE, VISIT_SECONDS
from stream_rec.model.batch import Records
from stream_rec.model.content.index import ContentArrays, term_count
from stream_rec.model.ranking import baskets, successors
from stream_rec.model.ranking.features import RECENCY, TIE, interest
from stream_rec.model.ranking.popularity import ALL_TIME, expected_share, share_weights
from stream_rec.model.ranking.returns import faded_habit, in_visit
from stream_rec.model.rating.estimate import implicit_scale
from stream_rec.model.rating.scale import least_liked
from stream_rec.model.reranking.inputs import FLAG, LOG_SCALE, NEW, Context
from stream_rec.model.reranking.network import add_context
from stream_rec.model.reranking.workspace import LASTING_ITEMS, LASTING_LINES, Workspace, note_of
from stream_rec.model.simd.compiling import inline, subroutine
from stream_rec.model.simd.lanes import WIDTH, load, store
from stream_rec.model.simd.vectors import add_scaled, clear, dot, log2, set_scaled
from stream_rec.model.state.rows import COMPANIONS, NONE, RECENT, SHOWN, SUCCESSORS, ItemArrays, Record, UserArrays

DAY = 86_400.0


class Scene(NamedTuple):
    """All that the reranker reads, and whom a list is for."""

    items: ItemArrays
    item_count: int
    content: ContentArrays
    workspace: Workspace
    shared: Records
    params: Records
    users: UserArrays
    user: int
    history: Records
    """The user's entries. Those of their event log are passed over."""
    network: int
    """NEW for a user's own list. For SIMILAR and BASKET, the user's last items are those of the page."""
    now: float


@inline
def rarity(term: Record, log_described: float) -> float:
    """Inverse document frequency. It stays above 0, so that terms count in a catalogue of two items."""
    return float(log_described - term.log_items)


@inline
def log_described(content: ContentArrays) -> float:
    return math.log2(content.described[0] + 1)


@inline
def _add_terms(scene: Scene, item: int, last: float, recent: float, lasting: float) -> None:
    """Add the item's TF-IDF vector, at length 1, to the three that describe the user."""
    content, state, top = scene.content, scene.workspace.state[0], log_described(scene.content)
    count, squares = term_count(content, item), 1e-20
    for place in range(count):
        squares += rarity(content.terms[content.items[item].terms[place]], top) ** 2
    for place in range(count):
        number = content.items[item].terms[place]
        term = content.terms[number]
        if term.stamp != state.stamp:
            term.stamp, term.last, term.recent, term.lasting, term.mass = state.stamp, 0.0, 0.0, 0.0, 0.0
            state.terms[state.term_count] = number
            state.term_count += 1
        value = rarity(term, top) / math.sqrt(squares)
        term.last += last * value
        term.recent += recent * value
        term.lasting += lasting * value
        mass = (max(recent, 0.0) + lasting / 2) * value * value
        term.mass += mass
        state.term_mass += mass


@inline
def _note_votes(scene: Scene, source: Record, place: int, weight: float) -> None:
    workspace, state = scene.workspace, scene.workspace.state[0]
    scale = weight / (1 + place) / math.sqrt(min(source.departures, successors.MEMORY) + successors.PRIOR_COUNT)
    for at in range(SUCCESSORS if scene.params[0].transitions else 0):
        item, count = source.successors[at], source.successor_counts[at]
        if 0 <= item < scene.item_count:
            note = note_of(workspace, item)
            if note.voters == 0:
                state.noted[state.noted_count] = item
                state.noted_count += 1
            note.voters += 1
            note.votes += scale * max(math.sqrt(count) - successors.CHANCE, 0.1 * count)
            note.followed += count * (place == 0 and weight > 0)
    scale = weight / (1 + place) / math.sqrt(min(source.pairings, baskets.MEMORY) + successors.PRIOR_COUNT)
    for at in range(COMPANIONS if source.pairings else 0):
        item, count = source.companions[at], source.companion_counts[at]
        if 0 <= item < scene.item_count:
            note = note_of(workspace, item)
            if note.voters == 0:
                state.noted[state.noted_count] = item
                state.noted_count += 1
                note.voters = 1
            note.companion_votes += scale * max(math.sqrt(count) - successors.CHANCE, 0.1 * count)
            note.paired += count / (1 + place) * (weight > 0)


@inline
def _note_recents(scene: Scene) -> None:
    user, whole = scene.users.head[scene.user], 1e-20
    for place in range(RECENT):
        whole += RECENCY[place] * abs(user.recent_weights[place])
    for place in range(RECENT):
        item, weight = user.recent[place], user.recent_weights[place]
        if item != NONE and weight != 0:
            note_of(scene.workspace, item).recency = place
            _note_votes(scene, scene.items.head[item], place, weight)
            _add_terms(scene, item, math.copysign(place == 0, weight), RECENCY[place] * weight / whole, 0.0)


@inline
def _is_liked(entry: Record, mean_rating: float) -> bool:
    return bool(entry.weight > 0 and not entry.rating < mean_rating)


@inline
def _note_history(scene: Scene) -> None:
    """Lasting taste is the mean of the liked items, or of an even sample of them."""
    state, items, history = scene.workspace.state[0], scene.items, scene.history
    mean_rating = least_liked(scene.shared[0], scene.params[0])
    met = liked = visits = lines = 0
    last_bought = -math.inf
    for place in range(len(history)):
        entry = history[place]
        if 0 <= entry.item < scene.item_count:
            note = note_of(scene.workspace, entry.item)
            note.entry, note.met_before = place, met
            met, liked, visits = met + 1, liked + _is_liked(entry, mean_rating), visits + entry.visits
            if entry.types & PURCHASE:
                lines, last_bought = lines + (entry.time == last_bought), entry.time
            if entry.hide_seconds < math.inf:
                state.habits += faded_habit(entry, state.now)
    lasting, sample, due, mainstream = state.lasting[: items.target.shape[1]], min(liked, LASTING_ITEMS), 0, 0.0
    term_sample, terms_due = min(liked, LASTING_ITEMS + min(lines, LASTING_LINES)), 0
    clear(lasting)
    for entry in history:
        if 0 <= entry.item < scene.item_count and _is_liked(entry, mean_rating):
            due, terms_due = due + sample, terms_due + term_sample
            if terms_due >= liked:
                terms_due -= liked
                _add_terms(scene, entry.item, 0.0, 0.0, 1 / term_sample)
            if due >= liked:
                due -= liked
                add_scaled(lasting, 1 / sample, items.context[entry.item])
                add_scaled(lasting, TIE / sample, items.target[entry.item])
                mainstream += math.log2(1 + items.head[entry.item].popularity[ALL_TIME]) / sample
    state.met_count, state.has_baskets, state.lasting_length = met, lines > 0, math.sqrt(dot(lasting, lasting))
    state.context[Context.ITEMS] = math.sqrt(1 + met)
    state.context[Context.RETURN_RATE] = FLAG ** (2 * (visits - met) / (visits + 5))
    state.context[Context.MAINSTREAM] = 2 ** (mainstream / 2)
    state.context[Context.HABITS] = math.sqrt(1 + state.habits)


@inline
def _note_moment(scene: Scene) -> None:
    user, state, shared = scene.users.head[scene.user], scene.workspace.state[0], scene.shared[0]
    context = state.context
    context[Context.ONE] = FLAG
    if user.recent_weights[0] != 0:
        last = scene.items.head[user.recent[0]]
        share = expected_share(last, shared, share_weights(shared, state.lanes))
        context[Context.LAST_EVENTS] = math.sqrt(1 + last.popularity[ALL_TIME])
        context[Context.LAST_TREND] = math.sqrt(1 + 4096 * share)
        context[Context.LAST_WEIGHT] = FLAG ** user.recent_weights[0]
    if scene.network == NEW and user.events:
        pause = state.now - user.last_time
        context[Context.PAUSE] = math.sqrt(1 + min(pause, 3 * DAY) / 60)
        context[Context.PAUSE_IN_DAYS] = 1 + pause / DAY
        context[Context.STARTS_VISIT] = 1.0 if in_visit(user, state.now) else FLAG
        context[Context.VISIT_EVENTS] = math.sqrt(1 + user.visit_events * in_visit(user, state.now))


@inline
def _rounded_pause(pause: float, shared: Record) -> float:
    """0 within a visit, and then in steps of √2, so that scores stay the same from one request to the next.

    It stops at the longest pauses that the networks have learned from, since they say nothing sound of others.
    """
    if pause <= VISIT_SECONDS:
        return 0.0
    return float(VISIT_SECONDS * 2 ** (math.ceil(2 * math.log2(min(pause, shared.long_pause) / VISIT_SECONDS)) / 2))


@subroutine
def note_profile(scene: Scene) -> None:
    """Begin a list."""
    users, state, shared = scene.users, scene.workspace.state[0], scene.shared[0]
    user = users.head[scene.user]
    state.stamp += 1
    state.candidate_count = state.noted_count = state.term_count = 0
    state.habits = state.term_mass = 0.0
    state.now = user.last_time + _rounded_pause(scene.now - user.last_time, shared)
    store(state.context, 0, 1)
    for lane in range(WIDTH):
        state.totals[lane], state.opening_totals[lane] = shared.totals[lane], shared.opening_totals[lane]

    interest(users, scene.items, scene.user, state.interest[: users.taste.shape[1]])
    rating_profile = state.rating_profile[: users.factors.shape[1]]
    set_scaled(rating_profile, implicit_scale(user, scene.params[0]), users.implicit_sum[scene.user])
    add_scaled(rating_profile, 1.0, users.factors[scene.user])
    _note_recents(scene)
    _note_history(scene)
    _note_moment(scene)
    for place in range(SHOWN):
        if 0 <= user.shown[place] < scene.item_count:
            note_of(scene.workspace, user.shown[place]).impressions = user.shown_counts[place]
    store(state.context, 0, LOG_SCALE * log2(load(state.context, 0)))
    add_context(shared, state)

"""From planned lists, which name items by id, through the pipeline to their answers."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_rec.contracts import cursor, limits
from stream_rec.contracts.answers import Recommendations
from stream_rec.contracts.batches import BadParameter, interpret_all
from stream_rec.contracts.event_rules import EventRules
from stream_rec.contracts.events import Interaction
from stream_rec.contracts.requests import ListSpec
from stream_rec.model import scoring
from stream_rec.model.batch import EventBatch, Indices
from stream_rec.model.item_names import fingerprints, item_keys
from stream_rec.model.state.rows import NONE
from stream_rec.model.state.users import User
from stream_rec.query.controls import set_controls
from stream_rec.query.list_query import FindNeighbours, ListQuery
from stream_rec.query.paging import to_page
from stream_rec.query.pipeline import choose_items
from stream_rec.query.planning import ANCHORED, ListPlan
from stream_rec.query.snapshot import Snapshot
from stream_rec.query.strategies.registry import STRATEGIES
from stream_rec.query.strategies.trending import Trending, TrendingByType


@dataclass(slots=True)
class Visit:
    """The lists of one request. None holds an item of those before it."""

    snapshot: Snapshot
    user_id: str | None
    user: User | None
    read_attributes: Callable[[], Mapping[str, Any]]
    find_neighbours: FindNeighbours
    now: float = field(default_factory=time.time)
    _with_history: User | None = None
    _listed: list[int] = field(default_factory=list)

    def add_history(self, rules: EventRules, history: Sequence[Interaction]) -> None:
        """The request's own events, which are not stored."""
        met = [
            (0, item, *meaning)
            for event, (_, *meaning) in zip(history, interpret_all(rules, history, "history"), strict=True)
            if (item := self.snapshot.names.index(str(event["item_id"]))) is not None
        ]
        if met:
            model, events = self.snapshot.model, EventBatch(*map(np.array, zip(*met, strict=True)))
            self._with_history = scoring.fold_in(model, self.user or scoring.new_user(model), events)

    def make_list(self, plan: ListPlan) -> Recommendations:
        """It has no `list_id` yet. Raises `BadParameter`."""
        query = self._query(plan)
        kind = TrendingByType if query.event_type else STRATEGIES[plan.strategy]
        strategy = Trending(query) if plan.strategy == "similar" and not query.anchors else kind(query)
        shortlist = choose_items(strategy)
        self._listed += shortlist.items.tolist()
        page = to_page(strategy, shortlist)
        answer: Recommendations = {
            "items": page["items"],
            "next_cursor": page["next_cursor"],
            "known_user": self.user is not None,
            "strategy": plan.strategy,
            "variant": plan.arm.name,
            "list_id": None,
        }
        if plan.strategy in ANCHORED:
            answer["known_item"] = bool(query.anchors)
        return answer

    def make_lists(self, plans: Iterable[ListPlan]) -> list[Recommendations]:
        """`plans` may raise too. An error names the list."""
        answers: list[Recommendations] = []
        try:
            answers.extend(map(self.make_list, plans))
        except BadParameter as error:
            raise BadParameter(error.args[0], "lists", len(answers), *error.location) from None
        return answers

    def _query(self, plan: ListPlan) -> ListQuery:
        snapshot, spec = self.snapshot, plan.spec
        attributes = self.read_attributes() if "user" in plan.sources else {}
        user = self._with_history or self.user or scoring.new_user(snapshot.model)
        query = ListQuery(snapshot, user, spec.n, self.now, find_neighbours=self.find_neighbours)
        query.elsewhere, query.event_type = self._listed[:], spec.type
        if spec.cursor:
            query.cursor = cursor.decode(spec.cursor)
            matches = list(map(snapshot.names.with_fingerprint, query.cursor))
            query.shown = [rows[0] if rows else NONE for rows in matches]
            query.elsewhere += [row for rows in matches for row in rows[1:]]
        query.include_seen, query.explain = spec.include_seen, spec.explain
        query.diversity, query.novelty, query.exploration = spec.diversity or 0, spec.novelty or 0, plan.arm.exploration
        # Visitors with no id cannot be told apart, so each request of theirs explores afresh.
        visitor = secrets.token_hex(8) if self.user_id is None else self.user_id
        query.seed = f"{visitor}:{user.row['events'][0]}:{spec.cursor}"
        if spec.item_id:
            known = map(snapshot.catalog.known, dict.fromkeys(spec.item_id[::-1]))
            query.anchors = [item for item in known if item is not None]
        if spec.exclude:
            # An id may hold commas, so `a,b` means two items only where it names none.
            by_id = snapshot.names.by_id
            query.excluded = self._rows(
                name for text in spec.exclude for name in ([text] if text in by_id else text.split(","))
            )
        if spec.pins:
            pinned = ((pin.position, snapshot.names.index(pin.item_id)) for pin in spec.pins)
            query.pins = {position: item for position, item in pinned if item is not None}
        if plan.sources or spec.category or spec.max_per or spec.fields:
            set_controls(query, plan, attributes)
        if spec.candidates is not None:
            self._set_candidates(query, spec, spec.candidates)
        return query

    def _set_candidates(self, query: ListQuery, spec: ListSpec, candidates: list[str]) -> None:
        query.candidates = np.unique(self._rows(candidates))
        if candidates and "n" not in spec.model_fields_set:
            query.n = min(len(candidates), limits.LIST_LENGTH)
        if query.members is None:
            unknown = [item_id for item_id in dict.fromkeys(candidates) if self.snapshot.catalog.known(item_id) is None]
            left_out, shown = {*spec.exclude, *(self.snapshot.deleted(unknown) if unknown else ())}, set(query.cursor)
            query.unknown_candidates = {
                item_id: fingerprint
                for item_id, fingerprint in zip(unknown, fingerprints(item_keys(unknown)), strict=True)
                if item_id not in left_out and fingerprint not in shown
            }

    def _rows(self, item_ids: Iterable[str]) -> Indices:
        return np.array([row for row in map(self.snapshot.names.index, item_ids) if row is not None], np.int32)

"""The split of users among the arms of an A/B test."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from stream_rec.config.serving import ServingSettings, Variant
from stream_rec.contracts.list_options import StrategyName
from stream_rec.contracts.requests import ListRequest
from stream_rec.query.hashing import stable_fraction

DEFAULT = "default"
"""The only variant while no test is set up."""
_CHOICES = ("strategy", "diversity", "novelty")


class ListPlan(NamedTuple):
    """How one list is made. `variant` is None for a list that is outside the test."""

    variant: str | None
    strategy: StrategyName
    diversity: float
    novelty: float
    exploration: float
    test: str = ""


class VariantSplit:
    """Variants' names salt the hash, so that a new test draws new groups, while a change of shares moves few users."""

    def __init__(self, settings: ServingSettings) -> None:
        variants = dict(sorted(settings.variants.items())) or {DEFAULT: Variant()}
        self._testing = bool(settings.variants)
        self._plans = [_plan(name, variant, settings) for name, variant in variants.items()]
        self._outside = _plan(None, Variant(), settings)
        self._salt = ",".join(filter(None, (settings.test_name, *variants)))
        *self._edges, self._total = accumulate(variant.share for variant in variants.values())

    def plan(self, request: ListRequest) -> ListPlan:
        """A request that makes its own choices is outside a test, and so is a visitor with no id to hash."""
        own = {name: value for name in _CHOICES if (value := getattr(request, name)) is not None}
        if not self._testing:
            plan = self._plans[0]
        elif own or (request.user_id is None and self._edges):
            plan = self._outside
        else:
            point = self._total * stable_fraction(f"{self._salt}:{request.user_id}")
            plan = self._plans[bisect_right(self._edges, point)]
        return plan._replace(**own) if own else plan


def _plan(name: str | None, variant: Variant, settings: ServingSettings) -> ListPlan:
    exploration = settings.exploration if variant.exploration is None else variant.exploration
    return ListPlan(name, variant.strategy, variant.diversity, variant.novelty, exploration, settings.test_id)

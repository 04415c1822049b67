"""The split of users among the arms of an A/B test."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from stream_rec.config.serving import ServingSettings, Variant
from stream_rec.contracts.list_options import Scenario
from stream_rec.contracts.requests import ListSpec
from stream_rec.query.hashing import stable_fraction

DEFAULT = "default"
"""The only variant while no test is set up."""


class Arm(NamedTuple):
    """`name` is None for a list that is outside the test."""

    name: str | None = None
    exploration: float = 0.0
    scenario: str | None = None
    options: Mapping[str, Any] = {}


class VariantSplit:
    """Variants' names salt the hash, so that a new test draws new groups, while a change of shares moves few users."""

    def __init__(self, settings: ServingSettings) -> None:
        variants = dict(sorted(settings.variants.items())) or {DEFAULT: Variant()}
        self._settings = settings
        self._arms = [_arm(name, variant, settings) for name, variant in variants.items()]
        self.outside = _arm(None, Variant(), settings)
        self._salt = ",".join(filter(None, (settings.test_name, *variants)))
        *self._edges, self._total = accumulate(variant.share for variant in variants.values())
        self._named: tuple[Mapping[str, Scenario] | None, str] = None, ""

    def arm(self, user_id: str | None, spec: ListSpec, scenarios: Mapping[str, Scenario]) -> Arm:
        """A request that makes its own choices is outside a test, and so is a visitor with no id to hash.

        So are all users while a variant's scenario is not stored, since the variants' counts would not compare.
        """
        if not self._settings.variants:
            return self._arms[0]
        chooses = any(own is not None for own in (spec.scenario, spec.strategy, spec.diversity, spec.novelty))
        if chooses or (user_id is None and self._edges) or self.missing(scenarios):
            return self.outside
        return self._arms[bisect_right(self._edges, self._total * stable_fraction(f"{self._salt}:{user_id}"))]

    def missing(self, scenarios: Mapping[str, Scenario]) -> list[str]:
        return [arm.scenario for arm in self._arms if arm.scenario and arm.scenario not in scenarios]

    def test_id(self, scenarios: Mapping[str, Scenario]) -> str:
        """It is kept for as long as the same mapping is given, so that must be replaced and never changed."""
        named = self._named
        if named[0] is not scenarios:
            named = self._named = scenarios, self._settings.test_id(scenarios)
        return named[1]


def _arm(name: str | None, variant: Variant, settings: ServingSettings) -> Arm:
    exploration = settings.exploration if variant.exploration is None else variant.exploration
    options = variant.model_dump(include={"strategy", "diversity", "novelty"}, exclude_defaults=True)
    return Arm(name, exploration, variant.scenario, options)

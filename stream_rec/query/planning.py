"""What a list is to be: its scenario, its A/B variant and the request's own parameters, laid over each other."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from stream_rec.contracts.batches import BadParameter
from stream_rec.contracts.list_options import Scenario, StrategyName
from stream_rec.contracts.requests import Audience, ListSpec
from stream_rec.query.variants import DEFAULT, Arm

ANCHORED = ("similar", "bought_together")


class ListPlan(NamedTuple):
    spec: ListSpec
    """With all that the scenario and the variant add, but for the scenario's filter."""
    strategy: StrategyName
    arm: Arm
    scenario_filter: str | None
    inherited: Container[str]
    """The parameters that are the scenario's. A change to the catalogue never makes those fail a request."""
    sources: Container[str]
    """Which of `item` and `user` its conditions refer to."""


def plan_list(
    spec: ListSpec, audience: Audience, scenarios: Mapping[str, Scenario], arm: Arm, route: StrategyName | None = None
) -> ListPlan:
    """`route` is the strategy of a route that has only one. Raises `BadParameter` for what would be ignored."""
    scenario, own, inherited = None, spec, dict[str, Any]()
    if name := spec.scenario or arm.scenario:
        if not (scenario := scenarios.get(name)):
            raise BadParameter("no scenario has this name. GET /v1/scenarios lists them", "scenario")
        inherited = scenario.given()
    if inherited or arm.options:
        given = own.given()
        inherited = {key: value for key, value in inherited.items() if key not in (*given, "name", "filter")}
        added = inherited | {key: value for key, value in arm.options.items() if key not in given}
        if scenario:
            added |= {"params": scenario.params | own.params, "exclude": scenario.exclude + own.exclude}
        spec = own.model_copy(update=added)
    if route and spec.strategy not in (None, route):
        raise BadParameter(f"this route has only the strategy `{route}`", "strategy" if own.strategy else "scenario")
    conditions = [*spec.conditions(), *(scenario.conditions()[:1] if scenario and scenario.filter else ())]
    sources = {node.op for condition in conditions for node in condition.walk()}
    strategy = route or spec.strategy or ("trending" if "type" in inherited else "ranking")
    plan = ListPlan(spec, strategy, arm, scenario.filter if scenario else None, inherited, sources)
    _check_anchors(plan)
    if spec.type and strategy != "trending":
        raise BadParameter("applies only to the strategy `trending`", "type")
    if own.params and not (conditions or scenario or arm.name not in (None, DEFAULT)):
        raise BadParameter("applies only to `filter` and `boosts`", "params")
    if own.include_seen is not None and route and audience.user_id is None and not audience.history:
        raise BadParameter("needs a `user_id` or a `history`", "include_seen")
    if spec.include_seen is False and strategy in ("recently_viewed", "buy_again"):
        raise BadParameter(f"cannot be false for the strategy `{strategy}`, which lists met items", "include_seen")
    return plan


def implied_strategy(spec: ListSpec, scenarios: Mapping[str, Scenario]) -> StrategyName | None:
    """For a list of a page that names no strategy: what its other parameters say."""
    scenario = scenarios.get(spec.scenario or "")
    if spec.strategy or (scenario and (scenario.strategy or scenario.type)):
        return None
    if spec.item_id:
        return "similar" if len(spec.item_id) == 1 else "bought_together"
    return "trending" if spec.type else None


def _check_anchors(plan: ListPlan) -> None:
    anchors, is_anchored = plan.spec.item_id, plan.strategy in ANCHORED
    if not anchors and is_anchored:
        raise BadParameter(f"is required for the strategy `{plan.strategy}`", "item_id")
    if not anchors and "item" in plan.sources:
        raise BadParameter("is required where a condition refers to `item.`", "item_id")
    if anchors and not (is_anchored or "item" in plan.sources):
        raise BadParameter(f"would be ignored by the strategy `{plan.strategy}`", "item_id")
    if len(anchors) > 1 and plan.strategy == "similar":
        raise BadParameter("must be one item. For a cart, ask what is bought together", "item_id")

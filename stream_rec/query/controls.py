"""A plan's filter, boosts, caps and fields, checked against the catalogue and turned into masks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from stream_rec.contracts import conditions
from stream_rec.contracts.batches import BadParameter
from stream_rec.contracts.catalog import CatalogEntry
from stream_rec.contracts.conditions import Node, constant
from stream_rec.contracts.list_options import ListOptions, Scenario
from stream_rec.query.conditions.binding import Binder, check_name
from stream_rec.query.index.columns import Columns
from stream_rec.query.list_query import ListQuery
from stream_rec.query.planning import ListPlan


def set_controls(query: ListQuery, plan: ListPlan, attributes: Mapping[str, Any]) -> None:
    """The query must have its anchors. Raises `BadParameter`."""
    spec, catalog = plan.spec, query.snapshot.catalog
    anchor = catalog.entry(query.anchors[0]) if query.anchors else CatalogEntry()
    strict = Binder(catalog.columns, spec.params, anchor, attributes, query.now)
    lenient = replace(strict, strict=False)
    parts = [_bound(strict, spec.filter, "filter")] if spec.filter else []
    if plan.scenario_filter:
        parts.append(_bound(lenient, plan.scenario_filter, "scenario", "filter"))
    if spec.category:
        parts.append(Node("=", (Node("column", ("categories", "text")), constant(spec.category))))
    if parts:
        query.members = catalog.masks.of(Node("and", tuple(parts)))
    boosts = _bound_boosts(lenient if "boosts" in plan.inherited else strict, spec)
    query.boosts = [(catalog.masks.of(condition), factor) for condition, factor in boosts]
    query.max_per, query.fields = spec.max_per, _field_names(catalog.columns, spec)
    for parameter, names in (("max_per", spec.max_per), ("fields", query.fields)):
        with _blaming(parameter):
            for name in () if parameter in plan.inherited else names:
                check_name(catalog.columns, name)


def check_scenario(columns: Columns, scenario: Scenario) -> None:
    """Raise `BadParameter` if the scenario does not fit the catalogue. With no catalogue yet, any names will do."""
    binder = Binder(columns, _AnyParams(scenario.params), CatalogEntry(), {}, 0.0, strict=bool(columns.entries))
    if scenario.filter:
        _bound(binder, scenario.filter, "filter")
    _bound_boosts(binder, scenario)
    for parameter, names in (("max_per", scenario.max_per), ("fields", _field_names(columns, scenario))):
        with _blaming(parameter):
            for name in names if columns.entries else ():
                check_name(columns, name)


class _AnyParams(dict[str, Any]):
    """Requests may give the values that a scenario leaves open."""

    def __contains__(self, _name: object) -> bool:
        return True


def _field_names(columns: Columns, options: ListOptions) -> list[str]:
    """A name may hold commas, so `a,b` means two only where it names none."""
    return [name.strip() for text in options.fields for name in ([text] if columns.kinds(text) else text.split(","))]


def _bound_boosts(binder: Binder, options: ListOptions) -> list[tuple[Node, float]]:
    return [
        (_bound(binder, each.filter, "boosts", at, "filter"), each.factor) for at, each in enumerate(options.boosts)
    ]


def _bound(binder: Binder, text: str, *location: str | int) -> Node:
    with _blaming(*location):
        return binder.bind(conditions.parse(text))


@contextmanager
def _blaming(*location: str | int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadParameter(error, *location) from None

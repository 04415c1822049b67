"""Scenarios as they are stored. A deleted one keeps its stamp, so that an older write cannot bring it back."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from stream_rec.contracts.list_options import Scenario
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.connection import Store


class StoredScenario(NamedTuple):
    stamp: Stamp
    scenario: Scenario | None

    def encode(self) -> bytes:
        return to_json((self.stamp, self.scenario and self.scenario.as_given()))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        stamp, given = from_json(text)
        return cls(Stamp(*stamp), given and Scenario(**given))


def parse_scenarios(stored: Mapping[bytes, bytes]) -> dict[str, Scenario]:
    found = (StoredScenario.parse(text).scenario for _, text in sorted(stored.items()))
    return {scenario.name: scenario for scenario in found if scenario}


def read_scenarios(store: Store) -> dict[str, Scenario]:
    with store.client() as client:
        return parse_scenarios(client.hgetall(store.keys.scenarios))

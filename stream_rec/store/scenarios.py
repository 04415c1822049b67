"""Scenarios as they are stored. A deleted one keeps its stamp, so that an older write cannot bring it back."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from stream_rec.contracts.list_options import Scenario
from stream_rec.store.commit.scripts import ShardScript
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.connection import Store, paired
from stream_rec.store.keys import HOME


class StoredScenario(NamedTuple):
    stamp: Stamp
    scenario: Scenario | None

    def encode(self) -> bytes:
        return to_json((self.stamp, self.scenario and self.scenario.as_given()))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        stamp, given = from_json(text)
        return cls(Stamp(*stamp), given and Scenario(**given))


def read_scenarios(store: Store) -> dict[str, Scenario]:
    stored = sorted(paired(store.call(HOME, "HGETALL", store.home.scenarios)).items())
    found = (StoredScenario.parse(text).scenario for _, text in stored)
    return {scenario.name: scenario for scenario in found if scenario}


def queue_scenarios(store: Store, script: ShardScript, writes: Sequence[tuple[str, StoredScenario]]) -> None:
    """Each keeps its latest write, in whatever order writes arrive. The script must check the items' head."""
    names = list(dict.fromkeys(name for name, _ in writes))
    texts = store.call(HOME, "HMGET", store.home.scenarios, *names)
    latest = {name: StoredScenario.parse(text) for name, text in zip(names, texts, strict=True) if text}
    for name, write in writes:
        if write.stamp.follows((last := latest.get(name, write)).stamp):
            latest[name] = StoredScenario(max(write.stamp, last.stamp), write.scenario)
    script.set_fields(store.home.scenarios, list(latest), [each.encode() for each in latest.values()])

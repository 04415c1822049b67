"""Scenarios, as a consumer changes them. Each keeps its latest write, in whatever order writes arrive."""

from stream_rec.contracts.list_options import Scenario
from stream_rec.store.commit.changes import Commit
from stream_rec.store.commit.stamps import Stamp
from stream_rec.store.connection import Store
from stream_rec.store.reading import read_fields
from stream_rec.store.scenarios import StoredScenario


def write_scenario(store: Store, commit: Commit, name: str, scenario: Scenario | None, stamp: Stamp) -> None:
    """None deletes it. The lease must be held."""
    last = commit.scenarios.get(name)
    if last is None:
        (text,) = read_fields(store, store.keys.scenarios, [name.encode()])
        last = StoredScenario.parse(text) if text else StoredScenario(stamp, None)
    if stamp.follows(last.stamp):
        commit.scenarios[name] = StoredScenario(max(stamp, last.stamp), scenario)

import json
from itertools import islice

import pytest

from tests.faults.audit import audit
from tests.faults.run import ClusterFaults, OneRedisFaults, fault_run, kinds_of
from tests.faults.traffic import messages
from tests.harness import send


@pytest.mark.parametrize("faults", [OneRedisFaults, ClusterFaults])
def test_every_kind_of_fault_once(tmp_path, faults):
    struck, events = fault_run(len(kinds_of(faults)), seed=0, folder=tmp_path, on_cluster=faults is ClusterFaults)
    assert set(struck) == set(kinds_of(faults))
    assert events > 2_000


def test_the_audit_notices_a_lost_a_repeated_and_a_misplaced_event(stack):
    values = [value for _, value in islice(messages(0, careless=False), 500)]
    send(stack, values)
    assert audit(stack, values) == 500
    first, second = map(json.loads, values[:2])
    swapped = [first | {"user_id": second["user_id"]}, second | {"user_id": first["user_id"]}]
    for wrong in (values[1:], [*values, values[0]], [json.dumps(event).encode() for event in swapped] + values[2:]):
        with pytest.raises(AssertionError):
            audit(stack, wrong)

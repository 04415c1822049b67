from contextlib import ExitStack, closing

import pytest

from tests.faults.audit import audit_topic, await_caught_up, await_progress
from tests.faults.traffic import Traffic
from tests.harness import SHORT_SESSIONS, eventually, running

PARTITIONS = 6


@pytest.mark.parametrize(
    ("protocol", "options"),
    [("CLASSIC", SHORT_SESSIONS), ("CONSUMER", {"group.protocol": "consumer"})],
    ids=["classic", "KIP-848"],
)
def test_consumers_join_leave_and_die_under_traffic(servers, kafka, protocol, options):
    settings = servers.new_model(PARTITIONS, kafka_options=options)

    def await_even_shares(members):
        def even():
            found = kafka.group_of(settings.topics[0])
            shares = [len(member.assignment.topic_partitions) for member in found.members] if found else []
            return shares == [PARTITIONS // members] * members and found

        assert eventually(even).type.name == protocol
        await_progress(settings, PARTITIONS)

    with ExitStack() as stack:
        with closing(Traffic(settings, seed=0)) as traffic:
            consumers = []
            for members in (1, 2, 3):
                consumers.append(stack.enter_context(running("consume", settings=settings)))
                await_even_shares(members)
            consumers[0].terminate()
            assert consumers[0].wait(60) == 0
            await_even_shares(2)
            consumers[1].kill()
            await_even_shares(1)
        await_caught_up(settings)
    assert audit_topic(settings, traffic) > 1_000

import signal
from collections import Counter
from contextlib import closing

import pytest

from stream_rec.errors import BrokerUnavailable
from stream_rec.kafka.topics import Topics
from tests.faults.audit import audit_topic, await_caught_up, await_progress
from tests.faults.traffic import Traffic
from tests.harness import running


def test_three_brokers_restart_in_turn_and_then_one_crashes(own_kafka):
    servers = own_kafka(nodes=3)
    cluster, settings = servers.cluster, servers.new_model(partitions=6)
    with running("consume", settings=settings) as one, running("consume", settings=settings) as other:
        with closing(Traffic(settings, seed=0)) as traffic:
            await_progress(settings, partitions=6)
            for node, end in [(1, cluster.stop), (2, cluster.stop), (3, cluster.stop), (1, cluster.kill)]:
                end(node)
                await_progress(settings, partitions=6)
                cluster.start(node)
                cluster.wait_until_in_sync()
        await_caught_up(settings)
        assert (one.poll(), other.poll()) == (None, None)
    assert Counter(traffic.acknowledged) == Counter(traffic.sent)
    assert audit_topic(settings, traffic) > 2_000


def test_a_leader_that_does_not_answer_gives_no_end(own_kafka):
    servers = own_kafka()
    settings, broker = servers.new_model(), servers.cluster.nodes[1].process
    with closing(Topics(settings, 3)) as topics:
        partitions = topics.partitions(settings.topics[0])
        assert set(topics.ends(partitions).values()) == {0}
        broker.send_signal(signal.SIGSTOP)
        with pytest.raises(BrokerUnavailable):
            topics.ends(partitions)

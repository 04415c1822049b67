"""Apache Kafka as a careful operator sets it up: SASL, the least ACLs, and no topics made on first use."""

import json
import re
import subprocess
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from stream_rec import client
from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Topics
from tests.apache_kafka import ApacheKafka
from tests.faults.progress import figures
from tests.harness import Servers, changed, consuming, eventually, free_port, ready, run, running, send

USERS = ("consume", "serve", "replay", "dead-letters")
CLICK = {"user_id": "ana", "item_id": "tent", "type": "click"}


def documented_rights():
    """The table in docs/kafka.md, as {process: {(resource, right)}}."""
    page = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text()
    rights = {}
    for user in USERS:
        cells = re.search(rf"^\| `{user}`[^|]*\|(.*)\|$", page, re.MULTILINE)[1].split("|")
        named = zip(("events", "dead", "group"), cells, strict=True)
        rights[user] = {(resource, right) for resource, cell in named for right in re.findall(r"[A-Z]\w+", cell)}
    return rights


@pytest.fixture(scope="module")
def strict(needs_apache_kafka, servers, tmp_path_factory):
    options = {"properties": {"auto.create.topics.enable": "false"}, "users": {user: f"{user}-pw" for user in USERS}}
    with closing(ApacheKafka(tmp_path_factory.mktemp("kafka"), **options)) as cluster:
        yield Servers(cluster.address, servers.redis, cluster=cluster)


@pytest.fixture
def settings(strict):
    return strict.new_model()


@pytest.fixture
def signed_in(strict, settings):
    """Grants a user the documented rights on this model's names, less or plus some, and returns their settings."""

    def sign_in(user, without=(), also=(), settings=settings):
        names = {"events": settings.topics[0], "dead": settings.dead_letter_topic, "group": settings.group}
        acls = [
            AclBinding(
                ResourceType.GROUP if resource == "group" else ResourceType.TOPIC,
                names[resource],
                ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[re.sub(r"\B([A-Z])", r"_\1", right).upper()],
                AclPermissionType.ALLOW,
            )
            for resource, right in documented_rights()[user].difference(without).union(also)
        ]
        for created in strict.cluster.admin.create_acls(acls).values() if acls else ():
            created.result(30)
        options = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": user}
        options["sasl.password"] = f"{user}-pw"
        return changed(settings, kafka=strict.cluster.sasl_address, kafka_options=options)

    return sign_in


def refusal(*arguments, settings):
    result = run(*arguments, settings=settings, timeout=90)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def test_every_process_works_with_the_documented_rights(signed_in, settings, tmp_path, caplog):
    log, port = tmp_path / "log.csv", free_port()
    log.write_text("user_id,item_id,rating,timestamp\nben,tent,4,1700000000\nben,stove,5,1700000001\n")
    with consuming(signed_in("consume")):
        with running("serve", "--port", port, settings=signed_in("serve")) as process, ready(process, port) as service:
            assert service.post("/v1/events?wait=true", json=CLICK).is_success
            assert service.get("/v1/status").json()["lag"] == 0
        assert run("replay", log, "--wait", settings=signed_in("replay")).returncode == 0
        send(settings, [CLICK | {"type": "wink"}])
    assert not caplog.messages
    reader = signed_in("dead-letters", without=[("events", "Write")])
    assert "wink" in run("dead-letters", settings=reader).stdout
    with consuming(changed(signed_in("consume"), weights={"wink": 0.5})):
        assert "Sent 1 again" in run("dead-letters", "--resend", settings=signed_in("dead-letters")).stderr
        eventually(lambda: figures(settings).events_learned == 4)


@pytest.mark.parametrize(("resource", "right"), [("events", "Read"), ("dead", "Write"), ("group", "Read")])
@pytest.mark.parametrize("visible", [True, False], ids=["may describe", "may not describe"])
def test_a_consumer_names_the_right_that_it_lacks(signed_in, settings, resource, right, visible):
    limited = signed_in("consume", without=[(resource, right)], also=[(resource, "Describe")] * visible)
    name = {"events": f"topic {settings.topics[0]}", "dead": f"topic {settings.dead_letter_topic}"}
    result = run("consume", settings=limited, timeout=90)
    assert result.returncode == 1
    assert f"the {right} right on the {name.get(resource, f'group {settings.group}')}." in result.stderr


def test_a_writer_names_the_right_that_it_lacks(signed_in, settings, tmp_path):
    limited = signed_in("replay", without=[("events", "Write")], also=[("events", "Describe")])
    (tmp_path / "log.csv").write_text("user_id,item_id,rating,timestamp\nben,tent,4,1700000000\n")
    named = f"denied this client the Write right on the topic {settings.topics[0]}"
    assert named in run("replay", tmp_path / "log.csv", settings=limited).stderr
    with (
        client.Producer(limited.kafka, limited.topics[0], limited.kafka_options) as producer,
        pytest.raises(StreamRecError, match=named),
    ):
        producer.send(CLICK)


def test_a_wrong_password_is_no_outage(signed_in):
    right = signed_in("consume")
    wrong = changed(right, kafka_options=right.kafka_options | {"sasl.password": "hunter2"})
    said = refusal("consume", settings=wrong)
    assert ("The sign-in to Kafka" in said, "hunter2" in said) == (True, False)
    with (
        client.Producer(wrong.kafka, wrong.topics[0], wrong.kafka_options) as producer,
        pytest.raises(StreamRecError, match="The sign-in to Kafka"),
    ):
        producer.send(CLICK)


def test_a_topics_identity_needs_only_describe_and_ends_with_it(strict, signed_in, settings):
    topic = settings.topics[0]
    with closing(Topics(signed_in("serve", without=[("events", "Write")], also=[("events", "Describe")]))) as topics:
        first = topics.identity(topic)
        assert topics.identity(topic) == first
        strict.cluster.delete_topic(topic)
        strict.create_topic(topic, 4)
        assert topics.identity(topic) != first


def test_missing_topics_are_created_where_we_may(signed_in, settings):
    name = f"new-{uuid.uuid4().hex[:8]}"
    new = changed(settings, topics=[name], dead_letter_topic=f"{name}.dead")
    with consuming(signed_in("consume", also=[("events", "Create"), ("dead", "Create")], settings=new)):
        send(new, [b"{", CLICK])
    assert figures(new)[:2] == (1, 1)


def test_a_missing_topic_that_we_may_not_create_is_named(strict, signed_in, settings):
    strict.cluster.delete_topic(settings.dead_letter_topic)
    said = refusal("consume", settings=signed_in("consume"))
    assert f"no topic {settings.dead_letter_topic}, and denied this client the Create right" in said
    with (
        client.Producer(settings.kafka, "absent") as producer,
        pytest.raises(StreamRecError, match="has no topic absent"),
    ):
        producer.send(CLICK)


def test_a_dead_letter_topic_that_is_deleted_comes_back(strict, settings):
    with consuming(settings):
        strict.cluster.delete_topic(settings.dead_letter_topic)
        send(settings, [b"{"])
    assert json.loads(run("dead-letters", "--json", settings=settings).stdout)["value"] == "{"


def compact(strict, topic):
    policy = ConfigEntry("cleanup.policy", "compact", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[policy])
    strict.cluster.admin.incremental_alter_configs([resource])[resource].result(30)


def test_a_compacted_event_topic_is_refused(strict, settings, caplog):
    compact(strict, settings.topics[0])
    assert "is compacted" in refusal("consume", settings=settings)
    with consuming(changed(settings, skip_expired=True)):
        send(settings, [CLICK])
    assert "is compacted" in caplog.text


def test_compaction_that_begins_later_is_found_at_the_first_gap(strict, settings):
    with running("consume", settings=settings, stderr=subprocess.PIPE) as consumer:
        send(settings, [CLICK])
        compact(strict, settings.topics[0])
        leave_gap(settings)
        assert "is compacted" in consumer.communicate(timeout=90)[1]
    assert consumer.returncode == 1


def test_a_consumer_that_may_not_see_the_policy_says_so_and_learns(signed_in, settings, caplog):
    with consuming(signed_in("consume", without=[("events", "DescribeConfigs")])):
        send(settings, [CLICK])
    assert "Grant the DescribeConfigs right" in caplog.text


def test_a_compacted_dead_letter_topic_takes_letters(strict, settings):
    compact(strict, settings.dead_letter_topic)
    with consuming(settings):
        send(settings, [b"{"])
    assert figures(settings).events_rejected == 1


def leave_gap(settings):
    producer = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.group})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(settings.topics[0], json.dumps(CLICK), "ana")
    producer.commit_transaction(60)

"""MSK's IAM sign-in, with made-up credentials, against a local fake broker that reads the signed token."""

import base64
import os
import sys
from contextlib import closing
from urllib.parse import parse_qs, urlparse

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import producer_config
from stream_rec.kafka.topics import Topics
from tests.faults.progress import figures
from tests.faults.relay import OAuthRelay
from tests.harness import changed, consuming, embedded_servers, send


def is_ours(token):
    query = parse_qs(urlparse(base64.urlsafe_b64decode(token + "==").decode()).query)
    key, _, region, service, _ = query["X-Amz-Credential"][0].split("/")
    return (key, region, service, query["Action"]) == (
        "MADEUP",
        "eu-north-1",
        "kafka-cluster",
        ["kafka-cluster:Connect"],
    )


@pytest.fixture
def settings(tmp_path, monkeypatch):
    # AWS's library must find no credentials but these, and ask no server for any.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    with embedded_servers(tmp_path) as servers, closing(OAuthRelay(servers.broker, is_ours)) as relay:
        options = {"security.protocol": "SASL_PLAINTEXT"}
        yield changed(servers.new_model(), kafka=relay.address, kafka_aws_region="eu-north-1", kafka_options=options)


def test_every_client_signs_in(settings):
    with consuming(settings):
        send(settings, [{"user_id": "ana", "item_id": "tent", "type": "click"}, b"{"])
    assert figures(settings)[:2] == (1, 1)
    assert producer_config(changed(settings, kafka_options={}))["security.protocol"] == "SASL_SSL"


def test_a_token_is_renewed_with_the_present_credentials(settings, monkeypatch):
    renew = producer_config(settings)["oauth_cb"]
    assert is_ours(renew("")[0])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ROTATED")
    assert not is_ours(renew("")[0])


def test_a_refused_token_is_named(settings):
    with (
        closing(Topics(changed(settings, kafka_aws_region="us-east-1"), 2)) as topics,
        pytest.raises(StreamRecError, match=r"sign-in .* AWS credentials"),
    ):
        topics.partitions(settings.topics[0])


def test_missing_credentials_are_named(settings, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(StreamRecError, match="no AWS credentials were found"):
        Topics(settings)


def test_a_missing_signer_is_named(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(StreamRecError, match="`msk` extra"):
        Topics(settings)

"""Bad input, sent to a real process."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from stream_rec.contracts import limits
from tests.harness import eventually
from tests.service.serving import serving_process

MEBIBYTE = 1024 * 1024
WITH_BODIES = [("POST", "events"), ("POST", "predict"), ("POST", "recommendations"), ("PUT", "items"), ("PUT", "users")]


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    return tmp_path_factory.mktemp("service") / "log"


@pytest.fixture(scope="module")
def service(shop, shop_settings, log_file):
    with log_file.open("w") as log, serving_process(shop_settings, stdout=log, stderr=subprocess.STDOUT) as api:
        yield api
    assert api.process.returncode == 0
    assert "Traceback" not in log_file.read_text()


def connect(service):
    return socket.create_connection(("127.0.0.1", service.http.base_url.port), timeout=60)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"null",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"a":' * 500 + b"1" + b"}" * 500,
        b'{"user_id": "\\ud800", "item_id": "x", "type": "click", "attributes": {}}',
        b'{"user_id": "a", "item_id": "x", "rating": NaN, "attributes": {}}',
        b'{"user_id": 1' + b"0" * 100_000 + b"}",
        b"[" + b"{}," * limits.BATCH_LENGTH + b"{}]",
    ],
    ids=range(10),
)
def test_a_malformed_body_is_refused_by_every_route(service, body):
    for method, route in WITH_BODIES:
        response = service.http.request(method, f"/v1/{route}", content=body)
        assert response.status_code == 422
        assert len(response.content) < 1_000


@pytest.mark.parametrize(
    "query",
    [
        "n=0",
        f"n={limits.LIST_LENGTH + 1}",
        "n=ten",
        "strategy=magic",
        "diversity=nan",
        "novelty=2",
        "cursor=x",
        "user_id=",
    ],
)
def test_a_bad_parameter_is_named(service, query):
    response = service.http.get(f"/v1/recommendations?user_id=ana&{query}")
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["query", query.partition("=")[0]])


def test_a_forged_cursor_or_a_broken_escape_is_harmless(service):
    for query in ("user_id=ana&cursor=____fwAAAIA", "user_id=%ED%A0%80", "user_id=%00%zz"):
        for strategy in ("ranking", "rating"):
            assert len(service.http.get(f"/v1/recommendations?{query}&strategy={strategy}").json()["items"]) == 10


def test_a_body_that_is_declared_too_large_is_refused_unread(service):
    with connect(service) as connection:
        connection.sendall(b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_at_the_limit(service):
    chunks = (b" " * MEBIBYTE for _ in range(limits.BODY_BYTES // MEBIBYTE + 1))
    assert service.http.post("/v1/events", content=chunks).status_code == 413


def test_an_endless_header_is_cut_off(service):
    with connect(service) as connection, pytest.raises(ConnectionError):  # noqa: PT012
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Padding: ")
        for _ in range(200):
            connection.sendall(b"x" * MEBIBYTE)


def test_many_large_bodies_at_once_stay_under_a_cap_on_memory(service):
    process = psutil.Process(service.process.pid)
    before = peak = process.memory_info().rss
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % limits.BODY_BYTES
    with ExitStack() as connections:
        for _ in range(100):
            with suppress(ConnectionError):
                connections.enter_context(connect(service)).sendall(head + b" " * (limits.BODY_BYTES - 1))
        eventually(lambda: re.search(r'method="POST".*status="503"', service.http.get("/metrics").text))
        peak = max(peak, process.memory_info().rss)
        assert len(service.ids(user_id="ana")) == 10
    wasteful = b"[" + b"[]," * (limits.BODY_BYTES // 3 - 2) + b"[]]"
    with ThreadPoolExecutor(8) as senders:
        sent = [senders.submit(service.http.post, "/v1/events", content=wasteful) for _ in range(8)]
        while not all(each.done() for each in sent):
            peak = max(peak, process.memory_info().rss)
    assert {each.result().status_code for each in sent} <= {422, 503}
    assert peak - before < 300 * MEBIBYTE
    assert service.act("ana", "click", "tea-1")["stored"]


def test_no_metric_label_or_log_line_holds_users_text(service, log_file):
    service.get("recommendations", user_id="secret")
    service.http.get("/secret")
    service.http.request("PURGE", "/v1/events")
    service.http.post("/v1/events", json={"user_id": "secret", "item_id": "secret", "type": "secret"})
    metrics = service.http.get("/metrics").text
    assert 'duration_seconds_count{method="GET",route="/v1/recommendations",status="200"}' in metrics
    assert 'duration_seconds_count{method="POST",route="/v1/events",status="422"}' in metrics
    assert not re.search("secret|PURGE", metrics + log_file.read_text())


def test_the_docs_page_needs_no_other_server(service):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', service.http.get("/docs").text)
    assert len(addresses) >= 2
    assert all(address.startswith("/") and service.http.get(address).is_success for address in addresses)


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_generated_requests_get_no_server_error_and_answers_fit_the_schema(service, mode):
    schema = schemathesis.openapi.from_url(str(service.http.base_url.join("/openapi.json")))
    operations = [found.ok() for found in schema.include(path_regex="^/v1/").get_all_operations()]
    operations = [operation for operation in operations if operation.query or operation.body]
    assert len(operations) >= 13
    for operation in operations:

        @given(operation.as_strategy(mode))
        @settings(max_examples=25, suppress_health_check=HealthCheck)
        def check(case):
            case.call_and_validate(checks=[not_a_server_error, response_schema_conformance])

        check()

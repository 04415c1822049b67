import pytest

from stream_rec.errors import StreamRecError
from stream_rec.service.app import create_app
from stream_rec.settings import load_settings
from tests.harness import changed
from tests.service.serving import serving

CLICK = {"user_id": "ana", "item_id": "x", "type": "click"}
FOR_READERS = [
    ("GET", "/v1/recommendations?user_id=ana", None),
    ("GET", "/v1/recommendations?user_id=ana&explain=false", None),
    ("POST", "/v1/recommendations", {"user_id": "ana"}),
    ("GET", "/v1/predict?user_id=ana&item_id=x", None),
    ("POST", "/v1/predict", [CLICK]),
    ("GET", "/v1/similar-items?item_id=x", None),
    ("GET", "/v1/trending", None),
    ("GET", "/v1/status", None),
]
FOR_ADMINS = [
    ("GET", "/v1/recommendations?user_id=ana&explain=1", None),
    ("POST", "/v1/recommendations", {"user_id": "ana", "explain": True}),
    ("GET", "/v1/similar-users?user_id=ana", None),
    ("GET", "/v1/users?user_id=ana", None),
    ("POST", "/v1/events", CLICK),
    ("PUT", "/v1/items", [{"item_id": "x"}]),
    ("PUT", "/v1/users", [{"user_id": "ana", "attributes": {}}]),
    ("DELETE", "/v1/items?item_id=x", None),
    ("DELETE", "/v1/users?user_id=ana", None),
]


@pytest.fixture(scope="module")
def keyed(shop_settings):
    with serving(changed(shop_settings, read_keys="read-1, read-2", admin_keys=["admin-1"])) as api:
        yield api


def statuses(api, calls, headers):
    return {api.http.request(method, path, json=body, headers=headers).status_code for method, path, body in calls}


@pytest.mark.parametrize(
    ("headers", "reading", "administering"),
    [
        ({}, 401, 401),
        ({"X-API-Key": "read-"}, 401, 401),
        ({"X-API-Key": "é".encode()}, 401, 401),
        ({"Authorization": "Basic admin-1"}, 401, 401),
        ({"X-API-Key": "read-1"}, 200, 403),
        ({"Authorization": "Bearer read-2"}, 200, 403),
        ({"X-API-Key": "admin-1"}, 200, 200),
        ({"Authorization": "bearer admin-1", "Host": "shop.example"}, 200, 200),
    ],
)
def test_a_key_decides_what_may_be_done(keyed, headers, reading, administering):
    assert statuses(keyed, FOR_READERS, headers) == {reading}
    assert statuses(keyed, FOR_ADMINS, headers) == {administering}


def test_probes_metrics_and_docs_need_no_key(keyed):
    assert statuses(keyed, [("GET", path, None) for path in ("/healthz", "/readyz", "/metrics", "/docs")], {}) == {200}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example"])
def test_any_address_but_loopback_needs_keys(settings, host):
    with pytest.raises(StreamRecError, match="needs API keys"):
        create_app(changed(settings, host=host))


def test_keys_come_from_a_variable_and_stay_out_of_sight(monkeypatch):
    monkeypatch.setenv("STREAM_REC_ADMIN_KEYS", "hush-1,hush-2,")
    settings = load_settings()
    assert [key.get_secret_value() for key in settings.admin_keys] == ["hush-1", "hush-2"]
    assert "hush" not in repr(settings)
    with pytest.raises(StreamRecError, match="blank"):
        load_settings(read_keys=[""])


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_without_keys_another_origin_can_neither_read_nor_write(shop, headers):
    assert statuses(shop, FOR_READERS + FOR_ADMINS, headers) == {403}


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_keys_our_own_page_can(shop, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert statuses(shop, FOR_READERS + FOR_ADMINS, headers) == {200}


def test_a_link_from_elsewhere_opens_a_page_but_a_frame_does_not(shop):
    for destination, status in (("document", 200), ("iframe", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert shop.http.get("/docs", headers=headers).status_code == status

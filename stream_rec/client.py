"""A typed client: `Client` talks to the query service, and `Producer` writes events straight to Kafka.

Neither loads a numerical library.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Unpack, cast

import httpx
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from stream_rec.contracts.answers import (
    ItemRecord,
    Lists,
    Page,
    Prediction,
    Receipt,
    Recommendations,
    ScoredItem,
    SimilarItems,
    SimilarUsers,
    UserRecord,
)
from stream_rec.contracts.event_order import stamp_in_order
from stream_rec.contracts.events import Event, Id, Interaction, ItemUpdate, UserUpdate
from stream_rec.contracts.list_options import CountedType, StrategyName
from stream_rec.errors import Rejected, StreamRecError, Unavailable, describe
from stream_rec.kafka.publisher import Publisher
from stream_rec.settings import load_settings

_EVENTS = TypeAdapter(list[Event])


class Boost(TypedDict):
    filter: str
    factor: float


class Pin(TypedDict):
    item_id: Id
    position: int


class Controls(TypedDict, total=False):
    """What a scenario can store. docs/lists.md describes each."""

    n: int
    strategy: StrategyName
    type: CountedType
    filter: str
    params: Mapping[str, Any]
    category: str | Sequence[str]
    exclude: Sequence[Id]
    include_seen: bool | None
    boosts: Sequence[Boost]
    pins: Sequence[Pin]
    max_per: Mapping[str, int]
    diversity: float
    novelty: float
    fields: Sequence[str]


class Scenario(Controls):
    name: str


class _Choices(Controls, total=False):
    scenario: str
    candidates: Sequence[Id]
    cursor: str | None
    explain: bool


class ListSpec(_Choices, total=False):
    """One list of a page."""

    item_id: Id | Sequence[Id]


class UserListOptions(ListSpec, total=False):
    history: Sequence[Interaction]


class ListOptions(_Choices, total=False):
    user_id: Id | None
    history: Sequence[Interaction]


class Client(AbstractContextManager["Client"]):
    """Safe to share between threads.

    Raises `Rejected` for bad input, `Unavailable` where trying again may work, and otherwise `StreamRecError`.
    """

    def __init__(self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, timeout: float = 40) -> None:
        headers = {"Content-Type": "application/json"} | ({"X-API-Key": api_key} if api_key else {})
        url = url if "://" in url else f"http://{url}"
        self._http = httpx.Client(base_url=f"{url.rstrip('/')}/v1/", headers=headers, timeout=timeout)

    def recommend(self, user_id: Id | None = None, **options: Unpack[UserListOptions]) -> Recommendations:
        return cast(Recommendations, self._call("POST", "recommendations", {"user_id": user_id, **options}))

    def browse(self, user_id: Id | None = None, **options: Unpack[UserListOptions]) -> Iterator[ScoredItem]:
        """A user's items, best first, fetched `n` at a time as they are needed."""
        while True:
            page = self.recommend(user_id, **options)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            options["cursor"] = page["next_cursor"]

    def predict(self, user_id: Id, item_id: Id) -> Prediction:
        return self.predict_many([(user_id, item_id)])[0]

    def predict_many(self, pairs: Iterable[tuple[Id, Id]]) -> list[Prediction]:
        body = [{"user_id": user_id, "item_id": item_id} for user_id, item_id in pairs]
        return cast(list[Prediction], self._call("POST", "predict", body)["predictions"])

    def similar_items(self, item_id: Id, **options: Unpack[ListOptions]) -> SimilarItems:
        return cast(SimilarItems, self._call("POST", "similar-items", {"item_id": item_id, **options}))

    def bought_together(self, item_id: Id | Sequence[Id], **options: Unpack[ListOptions]) -> SimilarItems:
        """For one item, or for a list of those in a cart."""
        return cast(SimilarItems, self._call("POST", "bought-together", {"item_id": item_id, **options}))

    def similar_users(self, user_id: Id, n: int = 10, threshold: float = 0.0) -> SimilarUsers:
        return cast(SimilarUsers, self._call("GET", "similar-users", user_id=user_id, n=n, threshold=threshold))

    def trending(self, **options: Unpack[ListOptions]) -> Page:
        return cast(Page, self._call("POST", "trending", options))

    def page(self, user_id: Id | None, lists: Sequence[ListSpec], history: Sequence[Interaction] = ()) -> Lists:
        """Several lists, with no item twice."""
        return cast(Lists, self._call("POST", "page", {"user_id": user_id, "lists": lists, "history": history}))

    def scenario(self, name: str) -> Scenario:
        return cast(Scenario, self._call("GET", "scenarios", name=name))

    def scenarios(self) -> list[Scenario]:
        return cast(list[Scenario], self._call("GET", "scenarios")["scenarios"])

    def user(self, user_id: Id) -> UserRecord:
        return cast(UserRecord, self._call("GET", "users", user_id=user_id))

    def item(self, item_id: Id) -> ItemRecord:
        return cast(ItemRecord, self._call("GET", "items", item_id=item_id))

    def status(self) -> dict[str, Any]:
        return cast(dict[str, Any], self._call("GET", "status"))

    def send(self, *events: Event, wait: bool = False) -> Receipt:
        """With `wait`, here and in the other writes, the next read sees the change."""
        return cast(Receipt, self._call("POST", "events", events, wait=wait))

    def put_items(self, *items: ItemUpdate, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("PUT", "items", items, wait=wait))

    def put_users(self, *users: UserUpdate, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("PUT", "users", users, wait=wait))

    def put_scenarios(self, *scenarios: Scenario, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("PUT", "scenarios", scenarios, wait=wait))

    def delete_scenario(self, name: str, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("DELETE", "scenarios", name=name, wait=wait))

    def delete_item(self, item_id: Id, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("DELETE", "items", item_id=item_id, wait=wait))

    def delete_user(self, user_id: Id, wait: bool = False) -> Receipt:
        return cast(Receipt, self._call("DELETE", "users", user_id=user_id, wait=wait))

    def close(self) -> None:
        self._http.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, route: str, body: object = None, /, **parameters: Any) -> Any:
        content = None if body is None else to_json(body)
        try:
            response = self._http.request(method, route, content=content, params=parameters)
        except httpx.TransportError as error:
            address = self._http.base_url.netloc.decode()
            raise Unavailable(f"Cannot reach the service at {address} ({str(error) or 'timed out'}).") from None
        if response.is_success:
            return response.json()
        kind = {413: Rejected, 422: Rejected, 503: Unavailable}.get(response.status_code, StreamRecError)
        raise kind(_cause(response))


def _cause(response: httpx.Response) -> str:
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError):  # A proxy's own error page.
        return f"The service answered {response.status_code} {response.reason_phrase}."
    if isinstance(detail, str):
        return detail
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in detail)


class Producer(AbstractContextManager["Producer"]):
    """Safe to share between threads. What is not given comes from the `STREAM_REC_*` variables.

    It checks events' form. Consumers check the rating scale and the types, and make dead letters of misfits.
    """

    def __init__(
        self, kafka: str | None = None, topic: str | None = None, options: Mapping[str, object] | None = None
    ) -> None:
        """`options` are librdkafka's, such as those for SASL and TLS."""
        settings = load_settings(kafka=kafka, topics=[topic] if topic else None, kafka_options=options)
        self._topic = settings.topics[0]
        self._publisher = Publisher(settings)

    def send(self, *events: Event) -> None:
        """Block until the broker has them all. If one is malformed, none is sent."""
        try:
            checked = _EVENTS.validate_python(events)
        except ValidationError as error:
            raise Rejected(describe(error)) from None
        stamp_in_order(checked, time.time())
        self._publisher.send(self._topic, [(str(event["user_id"]).encode(), to_json(event)) for event in checked])

    def close(self) -> None:
        self._publisher.close()

    def __exit__(self, *_: object) -> None:
        self.close()

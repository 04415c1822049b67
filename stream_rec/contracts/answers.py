"""What queries return. The client shares these types, so this module imports no numerical library."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from stream_rec.contracts.events import PropertyValue
from stream_rec.contracts.list_options import StrategyName

Cause = Literal[
    "history", "taste", "met_before", "popular", "filler", "exploring", "pinned", "rating", "neighbours",
    "similar", "bought_together", "viewed", "bought", "latest",
]  # fmt: skip
"""What put an item in a list. docs/lists.md says what each means."""


class Item(TypedDict):
    """All but `item_id` are there when the catalogue has them."""

    item_id: str
    title: NotRequired[str]
    categories: NotRequired[list[str]]
    group_id: NotRequired[str]


class Reason(Item):
    """An item of the user's history, and how much of the score it gave."""

    contribution: float


class ScoredItem(Item):
    """`exploring` marks a new item that is being tried out, and a false `known_item` an unknown candidate.

    `properties` holds those that `fields` asked for, and `boost` is the product of the boosts that apply.
    """

    score: float
    properties: NotRequired[dict[str, PropertyValue]]
    boost: NotRequired[float]
    pinned: NotRequired[bool]
    cause: NotRequired[Cause]
    because: NotRequired[list[Reason]]
    exploring: NotRequired[bool]
    known_item: NotRequired[bool]


class Page(TypedDict):
    """Best first. `next_cursor` is null once the list has ended."""

    items: list[ScoredItem]
    next_cursor: str | None


class Recommendations(Page):
    """Events that echo `list_id` count towards `variant`. Both are null for a list that is outside the A/B test."""

    known_user: bool
    strategy: StrategyName
    variant: str | None
    list_id: str | None
    known_item: NotRequired[bool]


class Lists(TypedDict):
    """In the order of the request's. No item, and no group, comes twice."""

    lists: list[Recommendations]


class SimilarItems(Page):
    """Also for items bought together. `known_item` is false if no item of the request is known."""

    known_item: bool


class SimilarUser(TypedDict):
    user_id: str
    score: float


class SimilarUsers(TypedDict):
    users: list[SimilarUser]
    known_user: bool


class Prediction(TypedDict):
    rating: float
    known_user: bool
    known_item: bool


class Predictions(TypedDict):
    """In the order of the pairs."""

    predictions: list[Prediction]


class HistoryEntry(Item):
    """`hide_seconds` runs from `timestamp`, and is null for an item that is hidden for good."""

    rating: float | None
    weight: float
    timestamp: float
    hide_seconds: float | None
    events: int
    types: list[str]


class UserRecord(TypedDict):
    """All that is held on a user. `history` is newest first, and `learned` is the model's row."""

    user_id: str
    known_user: bool
    events: int
    attributes: dict[str, str | int | bool]
    history: list[HistoryEntry]
    learned: dict[str, object]


class ItemRecord(Item):
    """Times are in epoch seconds. The last four fields are there when the catalogue has them."""

    known_item: bool
    available: bool
    expires_at: float | None
    published_at: NotRequired[float]
    description: NotRequired[str]
    properties: NotRequired[dict[str, PropertyValue]]
    embedding: NotRequired[list[float]]


class Receipt(TypedDict):
    """`stored` says that the write is already in Redis, and not only on the topic.

    With a preset, `accepted` counts what the messages yielded, and `skipped` the messages that yielded nothing.
    """

    accepted: int
    stored: bool
    skipped: NotRequired[int]

"""The ids of items and the names of tags, by row number."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

_ITEM, _TAG = "i", "t"


class ItemNames:
    """The name of each row of the item matrix: an item, or a tag (a category or a user attribute).

    Rows are numbered in the order in which they are added, and a number is never used again.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.by_id: dict[str, int] = {}
        self.by_tag: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def index(self, item_id: str) -> int | None:
        return self.by_id.get(item_id)

    def id(self, index: int) -> str:
        return self.names[index]

    def tags(self, names: Iterable[str]) -> list[int]:
        return [self.by_tag[name] for name in names]

    def extend(self, stored_names: Iterable[bytes]) -> None:
        for stored in map(bytes.decode, stored_names):
            name = stored[1:]
            (self.by_id if stored[0] == _ITEM else self.by_tag)[name] = len(self.names)
            self.names.append(name)

    def stored_names(self) -> list[bytes]:
        """What `extend` takes to make a copy."""
        return [
            ((_ITEM if self.by_id.get(name) == row else _TAG) + name).encode() for row, name in enumerate(self.names)
        ]

    def unknown(self, item_ids: Iterable[str], tags: Iterable[str]) -> tuple[list[bytes], list[bytes]]:
        """The stored names of the items and of the tags that have no row yet."""
        return (
            [(_ITEM + name).encode() for name in dict.fromkeys(item_ids) if name not in self.by_id],
            [(_TAG + name).encode() for name in dict.fromkeys(tags) if name not in self.by_tag],
        )


def category_tags(categories: Iterable[str]) -> list[str]:
    return [f"category:{category}" for category in categories]


def attribute_tags(secret: bytes, attributes: dict[str, Any]) -> list[str]:
    """Tags outlive users, so they are hashed to 16 bits: they reveal no attribute, and their number is bounded."""
    spelled = (f"{name}={value}".encode() for name, value in attributes.items())
    return [f"attribute:{blake2b(text, key=secret, digest_size=2).hexdigest()}" for text in spelled]

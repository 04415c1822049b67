"""The users, items and tags that a batch's commands refer to."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from stream_rec.contracts.events import Command
from stream_rec.model.item_names import attribute_tags, category_tags


class Named(NamedTuple):
    """These must be loaded, or given rows, before the commands run."""

    users: list[str]
    items: list[str]
    tags: list[str]

    @classmethod
    def by(cls, commands: Iterable[Command], secret: bytes) -> Self:
        named = cls([], [], [])
        for command in commands:
            if command["command"] == "put_item":
                named.items.append(str(command["item"]["item_id"]))
                named.tags.extend(category_tags(command["item"].get("categories", ())))
            elif command["command"] == "put_user":
                named.users.append(str(command["user"]["user_id"]))
                named.tags.extend(attribute_tags(secret, command["user"]["attributes"]))
            else:
                (named.users if command["command"] == "delete_user" else named.items).append(str(command["id"]))
        return named

"""The users, items and tags that a batch's commands refer to."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from stream_rec.contracts.messages import Command
from stream_rec.model.item_names import attribute_tags, category_tags


class CommandTargets(NamedTuple):
    """These must be loaded, or given rows, before the commands run."""

    users: list[str]
    items: list[str]
    tags: list[str]

    @classmethod
    def by(cls, commands: Iterable[Command], secret: bytes) -> Self:
        targets = cls([], [], [])
        for command in commands:
            if command["command"] == "put_item":
                targets.items.append(str(command["item"]["item_id"]))
                targets.tags.extend(category_tags(command["item"].get("categories", ())))
            elif command["command"] == "put_user":
                targets.users.append(str(command["user"]["user_id"]))
                targets.tags.extend(attribute_tags(secret, command["user"]["attributes"]))
            elif command["command"] == "delete_user":
                targets.users.append(str(command["id"]))
            elif command["command"] == "delete_item":
                targets.items.append(str(command["id"]))
        return targets

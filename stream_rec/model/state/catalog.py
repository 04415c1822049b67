"""What the catalogue changes in the model: whether an item is listed, and the tags of items and users."""

from collections.abc import Sequence

import numpy as np

from stream_rec.model.batch import Indices
from stream_rec.model.state.items import ItemTable
from stream_rec.model.state.rows import CATALOGUED, FORGOTTEN, NONE, ROW_TAGS, TAG
from stream_rec.model.state.users import UserTable


class ModelCatalog:
    """A tag is a category or a user attribute. It has a row among the items."""

    def __init__(self, users: UserTable, items: ItemTable) -> None:
        self._users = users
        self._items = items

    def describe_item(self, item: int, tags: Sequence[int]) -> None:
        """List the item, even if it was forgotten, and let it start from its tags."""
        chosen = self._admit_tags(tags)
        row = self._items.to_change(item)
        self._items.shared["item_rows"] = max(self._items.shared["item_rows"][0], item + 1)
        if row["events"] == 0 and len(tags):
            row["target"] = self._items.rows["target"][chosen[chosen != NONE]].mean(axis=0)
        row["kind"], row["tags"] = CATALOGUED, chosen

    def describe_user(self, user: int, tags: Sequence[int]) -> None:
        self._users.reserve(user + 1)
        self._users.rows["tags"][user] = self._admit_tags(tags)

    def forget_item(self, item: int) -> None:
        """Keep the item out of every list until it is described again."""
        self._items.to_change(item)["kind"] = FORGOTTEN

    def _admit_tags(self, tags: Sequence[int]) -> Indices:
        self._items.reserve(max(tags, default=-1) + 1)
        for tag in tags:
            if self._items.rows["kind"][tag] != TAG:
                row = self._items.to_change(tag)
                row["kind"], row["factors"] = TAG, 0
        return np.array([*tags, *[NONE] * ROW_TAGS][:ROW_TAGS], np.int32)

"""The part of a user's record that most users lack: attributes, an erasure, and what sign-ins leave."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np

from stream_rec.store.commit.stamps import Stamps
from stream_rec.store.users.visitors import HELD_EVENT, SignIn, Visitor

Attributes = tuple[dict[str, Any], Stamps]
Receipts = dict[bytes, tuple[int, float]]
"""For the hash of each event that came from a visitor lately: how many such came, and until when to remember that."""


class Details(NamedTuple):
    attributes: Attributes | None = None
    erased_at: float | None = None
    visitor: Visitor | None = None
    receipts: Receipts | None = None

    def encode(self) -> bytes:
        """Padded to whole words, and empty if there is nothing to store."""
        fields: dict[str, Any] = {"erased_at": self.erased_at, "receipts": self.receipts}
        if self.attributes and any(self.attributes):
            fields |= {"attributes": json.dumps(self.attributes[0]), "stamps": self.attributes[1].encode()}
        if self.visitor and self.visitor.sign_ins:
            held = self.visitor.held.copy()
            held["item"] = 0  # A row number means nothing to another process.
            fields |= {"sign_ins": self.visitor.sign_ins, "held": held.tobytes()}
        if not (fields := {name: value for name, value in fields.items() if value}):
            return b""
        packed = bytes(msgpack.packb(fields))
        return packed + bytes(-len(packed) % 4)

    @classmethod
    def parse(cls, packed: bytes) -> Self:
        if not packed:
            return cls()
        (unpacker := msgpack.Unpacker(use_list=False)).feed(packed)
        fields: Mapping[str, Any] = unpacker.unpack()
        attributes = visitor = None
        if "attributes" in fields:
            attributes = json.loads(fields["attributes"]), Stamps.parse(fields.get("stamps"))
        if "sign_ins" in fields:
            held = np.frombuffer(bytearray(fields.get("held", b"")), HELD_EVENT)
            visitor = Visitor(list(map(SignIn._make, fields["sign_ins"])), held)
        return cls(attributes, fields.get("erased_at"), visitor, fields.get("receipts"))

    def first_expiry(self) -> float | None:
        """When the first of the held events and receipts may be dropped."""
        times = [until for _, until in (self.receipts or {}).values()]
        if self.visitor and self.visitor.sign_ins:
            times += self.visitor.held["until"].tolist()
        return min(times, default=None)

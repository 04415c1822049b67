"""List ids. Each names its test and variant and is signed, so consumers can count it though serving stores nothing."""

import hmac
import os
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple


class ServedList(NamedTuple):
    test: str
    variant: str
    time: float


def make_list_id(key: bytes, served: ServedList) -> str:
    named = f"{served.variant}.{served.test}.{int(served.time * 1000):x}.{os.urandom(4).hex()}"
    return f"{named}.{_signature(key, named)}"


def read_list_id(keys: Iterable[bytes], list_id: str) -> ServedList | None:
    """None for an id that was signed with none of these keys."""
    named, _, signature = list_id.rpartition(".")
    fields = named.split(".")
    if len(fields) != 4 or not any(
        hmac.compare_digest(signature.encode(), _signature(key, named).encode()) for key in keys
    ):
        return None
    return ServedList(fields[1], fields[0], int(fields[2], 16) / 1000)


def _signature(key: bytes, named: str) -> str:
    return blake2b(named.encode(), key=key, digest_size=6).hexdigest()

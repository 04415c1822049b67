"""Choices that look random, but are the same in every process."""

import hashlib


def stable_fraction(text: str) -> float:
    """A number in [0, 1) that depends on the text alone, on any machine."""
    return (int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 11) / 2**53

"""Event types as bits, so that one number holds all the types of a user's events on an item."""

BUILT_IN = ("rating", "purchase", "favorite", "add_to_cart", "view", "click", "dislike", "impression")
"""Bit k stands for the k-th of these. Histories store the bits, so the order is fixed."""
RATING, PURCHASE, CART, IMPRESSION = (
    1 << BUILT_IN.index(name) for name in ("rating", "purchase", "add_to_cart", "impression")
)
DEFAULT_HIDING = 1 << len(BUILT_IN)
"""No type: it marks an event for whose type `hide_seconds` says nothing."""
REFUND, CART_REMOVAL = DEFAULT_HIDING << 1, DEFAULT_HIDING << 2
RETRACTIONS = REFUND | CART_REMOVAL
"""The types that take an earlier event back."""
ADDED = [1 << bit for bit in range(len(BUILT_IN) + 3, 32)]
"""For the types that `weights` adds, in the order in which it first named them. Any further ones get no bit."""

VISIT_SECONDS = 1800.0
"""A longer pause ends a visit."""

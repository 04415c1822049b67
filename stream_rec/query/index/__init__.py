"""Indexes over the items, which find a list without scoring them all."""

"""Counts, rolling errors and A/B results."""

"""Filters' conditions: binding.py checks them against the catalogue, and masks.py evaluates them on its columns."""

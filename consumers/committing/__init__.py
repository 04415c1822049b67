"""Committing batches to Redis, at a size that it accepts."""

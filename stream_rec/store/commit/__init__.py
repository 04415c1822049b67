"""Storing a batch exactly once: the transaction, its lease, the offsets and the change feed."""

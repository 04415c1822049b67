"""Storing a batch exactly once: the shards' scripts, their offsets, the leases and the change feeds."""

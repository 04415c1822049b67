"""Answering from the live model in Redis. The rest of `query` knows nothing of Redis."""

"""Applying a decoded batch to the consumer's copy of the model."""

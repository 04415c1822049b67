"""Taking a batch into Redis, in commits of a size that it accepts."""

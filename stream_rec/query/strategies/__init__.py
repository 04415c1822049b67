"""Ways to score a list. A new strategy is a module here with a `Strategy` class, added to registry.py."""

"""File formats, one module each. A new one goes here, and is chosen in tables.py."""

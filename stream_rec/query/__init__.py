"""Making lists. Start at pipeline.py."""

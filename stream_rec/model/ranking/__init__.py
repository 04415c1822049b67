"""The half of the model that orders lists. A new ranking feature goes in features.py, and learns its weight in updates.py."""

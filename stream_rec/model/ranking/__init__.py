"""The half of the model that orders lists. A new ranking feature goes in features.py, and is learned in updates.py."""

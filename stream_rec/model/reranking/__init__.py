"""The second stage of a list: a small network orders a few hundred candidates.

A new feature gets a name in inputs.py and a value in features.py, and training then finds its weight.
"""

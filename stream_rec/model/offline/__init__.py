"""Training on a whole log at once."""

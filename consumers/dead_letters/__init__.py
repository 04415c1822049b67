"""Rejected messages: keeping them, and sending them again."""

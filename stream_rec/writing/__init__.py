"""Sending events and commands to the topic, a few at a time or in bulk."""

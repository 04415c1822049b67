"""Sending a log or a catalogue file to the topic."""

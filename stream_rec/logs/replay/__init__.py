"""Sending a log or a catalogue file to the topic."""

from stream_rec.logs.replay.events import Pace, replay_log

__all__ = ["Pace", "replay_log"]

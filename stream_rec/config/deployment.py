"""All that differs between a deployment on Kafka and a local stack. Other code tests this, not `data_dir`."""

import shlex
from pathlib import Path
from typing import NamedTuple, Self


class Deployment(NamedTuple):
    """The defaults describe Kafka."""

    has_durable_topic: bool = True
    """Whether the topic outlives the processes. If not, a write is safe only once it is in Redis, stored offsets end
    with the broker, and nothing can be learned a second time."""
    fetch_wait_milliseconds: int = 10
    dead_letter_file: Path | None = None
    undo_folder: Path | None = None
    """Where `restore` saves the state that it replaces."""
    bulk_lock: Path | None = None
    """Held by a replay or a catalogue load, where only one may run at a time."""
    command_flags: str = ""
    """What a command needs, besides the settings, to reach the model. It is quoted for a shell."""

    @classmethod
    def local(cls, folder: Path) -> Self:
        return cls(
            has_durable_topic=False,
            # The embedded broker holds an empty fetch for the whole wait, even when a message comes.
            fetch_wait_milliseconds=2,
            dead_letter_file=folder / "dead-letters.jsonl",
            undo_folder=folder,
            bulk_lock=folder / "bulk.lock",
            command_flags=f"--data-dir {shlex.quote(str(folder.absolute()))}",
        )

"""Finding the mapping that a command or a request names."""

from collections.abc import Sequence

from stream_rec.config.sources import PRESETS, Source
from stream_rec.errors import Rejected


def named_source(sources: Sequence[Source], preset: str | None, topic: str | None) -> Source | None:
    """Raises `Rejected`."""
    if preset and topic:
        raise Rejected("Name a preset or a source, and not both")
    if preset is not None:
        if preset not in PRESETS:
            raise Rejected(f"There is no such preset. The presets: {', '.join(PRESETS)}")
        return Source.model_validate({"preset": preset})
    if topic is None:
        return None
    if found := next((source for source in sources if source.topic == topic), None):
        return found
    raise Rejected(f"No source has this topic. The settings have: {', '.join(each.name for each in sources) or 'none'}")

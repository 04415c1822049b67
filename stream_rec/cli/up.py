from pathlib import Path

from stream_rec.cli.options import RULE_FLAGS, with_settings
from stream_rec.settings import Settings


@with_settings("data_dir", "host", "port", *RULE_FLAGS)
def up(settings: Settings) -> None:
    """Run a broker, Redis, a consumer and the service, with state that lasts in --data-dir (./stream-rec-data)."""
    from stream_rec.local.serving import learning
    from stream_rec.service import server

    with learning(settings.model_copy(update={"data_dir": settings.data_dir or Path("stream-rec-data")})) as stack:
        server.run(*stack)

from stream_rec.cli.options import MODEL_FLAGS, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS, "host", "port", need="learn")
def serve(settings: Settings) -> None:
    """Run the query service: lists and predictions from Redis, and writes to Kafka."""
    from stream_rec.service.server import run

    run(settings)

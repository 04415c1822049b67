from stream_rec.cli.options import RULE_FLAGS, with_settings
from stream_rec.settings import Settings, join_local_stack


@with_settings("kafka", "redis", "metrics_host", "metrics_port", "skip_expired", *RULE_FLAGS)
def consume(settings: Settings) -> None:
    """Run one consumer: learn from Kafka and commit to Redis."""
    from consumers.process import run

    run(join_local_stack(settings))

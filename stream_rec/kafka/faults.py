"""Kafka's errors in plain words."""

from confluent_kafka import KafkaError

from stream_rec.errors import BrokerUnavailable
from stream_rec.settings import Settings

MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
SILENT = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._ALL_BROKERS_DOWN, KafkaError._MSG_TIMED_OUT)
_AFTER_FATAL = (KafkaError._FATAL, KafkaError._PURGE_QUEUE)
_HIDDEN_CAUSES = (
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)


def unreachable(settings: Settings, cause: str = "no answer") -> BrokerUnavailable:
    return BrokerUnavailable(
        f"Cannot reach Kafka at {settings.kafka} ({cause}). Start it, or name another with --kafka or --data-dir."
    )


def denied(settings: Settings, right: str, resource: str) -> BrokerUnavailable:
    """An operator can grant the right while we run, so this too is worth trying again."""
    return BrokerUnavailable(
        f"Kafka at {settings.kafka} denied this client the {right} right on {resource}. Grant it: see docs/kafka.md."
    )


def missing(settings: Settings, topic: str, cause: str = "") -> BrokerUnavailable:
    return BrokerUnavailable(f"Kafka at {settings.kafka} has no topic {topic}{cause}. Create it.")


class ErrorExplainer:
    """Explains one client's errors. A failed sign-in or a denied right can look like a time-out."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._noted: KafkaError | None = None

    def note(self, error: KafkaError) -> None:
        """Record an error that the client reports outside any request, such as through `error_cb`."""
        if error.code() in _HIDDEN_CAUSES:
            self._noted = error

    def forget(self) -> None:
        """Call when the broker has answered."""
        self._noted = None

    def explain(self, error: KafkaError, right: str, topic: str) -> BrokerUnavailable:
        """`right` is what the failed request needs on `topic`."""
        if self._noted and error.code() in (*SILENT, *_AFTER_FATAL):
            error = self._noted
        settings, code = self._settings, error.code()
        if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return denied(settings, right, f"the topic {topic}")
        if code == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return denied(settings, "Read", f"the group {settings.group}")
        if code == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
            # How a producer id is refused to a client that may write to no topic.
            return denied(settings, right, f"the topic {topic} (or, before Kafka 2.8, IdempotentWrite on the cluster)")
        if code in MISSING:
            return missing(settings, topic)
        if code in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            # The broker's own words are left out, since they can quote a user name or a token.
            step = "TLS handshake" if code == KafkaError._SSL else "sign-in"
            where = "the AWS credentials and kafka_aws_region" if settings.kafka_aws_region else "kafka_options"
            return BrokerUnavailable(f"The {step} to Kafka at {settings.kafka} failed. Check {where}.")
        if code in SILENT:
            return unreachable(settings)
        return BrokerUnavailable(f"A request for {topic} to Kafka at {settings.kafka} failed: {error.str()}.")

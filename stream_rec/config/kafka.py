"""How to reach Kafka, and which topics and group to use."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from stream_rec.config.sources import REGISTRY_FORMATS, Source


def split_names(names: Any) -> Any:
    """A flag or a variable gives a list as text, with commas."""
    return [name.strip(' "') for name in names.strip("[]").split(",") if name] if isinstance(names, str) else names


NameList = Annotated[list[str], NoDecode, BeforeValidator(split_names)]


class KafkaSettings(BaseModel):
    kafka: str = Field("127.0.0.1:9092", description="Kafka brokers, as HOST:PORT[,HOST:PORT].")
    kafka_options: dict[str, SecretStr | int | bool] = Field(
        {}, description="librdkafka settings for every client, such as SASL and TLS."
    )
    kafka_aws_region: str | None = Field(
        None, pattern=r"^[a-z0-9-]+$", description="Sign in to Amazon MSK in this region, with IAM."
    )
    topics: NameList = Field(
        ["stream-rec.events"],
        min_length=1,
        description="Topics of our own events and commands. Our writes go to the first.",
    )
    sources: list[Source] = Field(
        [], max_length=64, description="Topics in other shapes, each with a mapping. No command is obeyed on these."
    )
    schema_registry: SecretStr | None = Field(None, description="URL of the Schema Registry for `sources`.")
    schema_registry_options: dict[str, SecretStr | int | bool] = Field(
        {}, description="Settings of confluent-kafka's registry client, such as `basic.auth.user.info`."
    )
    dead_letter_topic: str = Field("stream-rec.events.dead", description="Topic for rejected messages.")
    group: str = Field("stream-rec", description="Kafka consumer group.")

    @field_validator("kafka_options", "schema_registry_options", mode="before")
    @classmethod
    def _flatten_options(cls, options: Any) -> Any:
        """TOML reads an unquoted `sasl.password` as a table within a table."""
        while isinstance(options, dict) and any(isinstance(value, dict) for value in options.values()):
            tables = {name: value if isinstance(value, dict) else {"": value} for name, value in options.items()}
            options = {f"{name}.{key}".rstrip("."): value for name in tables for key, value in tables[name].items()}
        return options

    @property
    def consumed_topics(self) -> list[str]:
        return [*self.topics, *(source.topic for source in self.sources if source.topic)]

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        if self.dead_letter_topic in self.consumed_topics:
            raise ValueError("dead_letter_topic must not be one of the topics, or its letters would go round for ever")
        for source in self.sources:
            if source.topic and self.consumed_topics.count(source.topic) > 1:
                raise ValueError(f"{source.topic} is named twice among `topics` and `sources`")
            if source.topic and source.format in REGISTRY_FORMATS and not self.schema_registry:
                raise ValueError(f"the format {source.format} needs the setting schema_registry")
        return self

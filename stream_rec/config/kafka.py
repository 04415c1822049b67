"""How to reach Kafka, and which topics and group to use."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode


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
        ["stream-rec.events"], min_length=1, description="Topics to consume. Our own writes go to the first."
    )
    dead_letter_topic: str = Field("stream-rec.events.dead", description="Topic for rejected messages.")
    group: str = Field("stream-rec", description="Kafka consumer group.")

    @field_validator("kafka_options", mode="before")
    @classmethod
    def _flatten_options(cls, options: Any) -> Any:
        """TOML reads an unquoted `sasl.password` as a table within a table."""
        while isinstance(options, dict) and any(isinstance(value, dict) for value in options.values()):
            tables = {name: value if isinstance(value, dict) else {"": value} for name, value in options.items()}
            options = {f"{name}.{key}".rstrip("."): value for name in tables for key, value in tables[name].items()}
        return options

    @model_validator(mode="after")
    def _keep_dead_letters_apart(self) -> Self:
        if self.dead_letter_topic in self.topics:
            raise ValueError("dead_letter_topic must not be one of the topics, or its letters would go round for ever")
        return self

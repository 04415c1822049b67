"""Every setting, in one flat namespace: from a flag, then a `STREAM_REC_*` variable, then a TOML file."""

import json
import os
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from stream_rec.config.deployment import Deployment
from stream_rec.config.kafka import KafkaSettings, split_names
from stream_rec.config.model import ModelSettings
from stream_rec.config.serving import ServingSettings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError, describe

Subset = TypeVar("Subset", bound=BaseModel)

STACK_FILE = "stack.json"
"""In a running local stack's data folder: the settings by which other commands reach it."""


class ConnectionSettings(KafkaSettings):
    redis: SecretStr = Field(SecretStr("redis://127.0.0.1:6379"), description="Redis URL.")
    redis_sentinels: Annotated[list[SecretStr], NoDecode, BeforeValidator(split_names)] = Field(
        [], description="Sentinels, as HOST:PORT or [USER]:PASSWORD@HOST:PORT. The URL's host then names the master."
    )
    key_prefix: str = Field(
        "stream-rec", pattern=r"^[\w.-]{1,64}$", description="Start of every Redis key, so that models can share one."
    )
    data_dir: Path | None = Field(None, description="Data folder of a local stack, in place of --kafka and --redis.")

    @property
    def deployment(self) -> Deployment:
        return Deployment.local(self.data_dir) if self.data_dir else Deployment()


class ConsumerSettings(BaseModel):
    metrics_host: str = Field("127.0.0.1", description="Address of a consumer's /metrics.")
    metrics_port: int = Field(9108, ge=0, le=65535, description="Port of a consumer's /metrics. 0 picks a free one.")
    batch_size: int = Field(
        100_000, ge=1, le=1_000_000, description="Most messages in one commit. A tenth of it beside other consumers."
    )
    cached_users: int = Field(250_000, ge=1, description="Most users that a consumer keeps in memory.")
    skip_expired: bool = Field(False, description="Go on though events have expired, were compacted, or may be lost.")
    expired_item_days: float = Field(30, gt=0, description="Delete items this many days after their `expires_at`.")
    idle_user_days: float | None = Field(None, gt=0, description="Forget users with no event for this many days.")


class StoredSettings(EventRules, ModelSettings):
    """The settings that are stored with a model, so that all its processes agree on them."""

    rolling_window: int = Field(10_000, ge=1, le=2_000_000, description="Ratings in the rolling RMSE and MAE.")
    event_id_seconds: float = Field(86_400, gt=0, description="How long a repeated `event_id` counts once.")
    event_id_count: int = Field(
        1_000_000, ge=1, description="Most event ids remembered for each type. The oldest go first."
    )


class Settings(BaseSettings, StoredSettings, ServingSettings, ConsumerSettings, ConnectionSettings):
    model_config = SettingsConfigDict(env_prefix="STREAM_REC_", extra="forbid", frozen=True, env_ignore_empty=True)

    def subset(self, kind: type[Subset]) -> Subset:
        """Only the settings of one base class. The result still records which of them the user gave."""
        return kind(**{name: getattr(self, name) for name in self.model_fields_set & kind.model_fields.keys()})


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Read settings from all three sources. A flag that is None was not given."""
    from_file = _read_toml(config) if config else {}
    _check_names(from_file, f" in {config}")
    _check_names(flags, "")
    _check_variables()

    class LayeredSettings(Settings):
        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)

    try:
        layered = LayeredSettings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise StreamRecError(f"Bad setting: {describe(error)}") from None
    except SettingsError as error:
        raise StreamRecError(f"Bad setting: {error}. A list or table in a variable is written as JSON.") from None
    return layered.subset(Settings)


def join_local_stack(settings: Settings) -> Settings:
    """Point the settings at the stack that runs in `data_dir`, if they name one."""
    if settings.data_dir is None:
        return settings
    try:
        stack = json.loads((settings.data_dir / STACK_FILE).read_bytes())
    except FileNotFoundError:
        raise StreamRecError(
            f"No local stack runs in {settings.data_dir}. Start one: stream-rec up --data-dir {settings.data_dir}"
        ) from None
    kept = {
        name: getattr(settings, name) for name in ("data_dir", "sources", "schema_registry", "schema_registry_options")
    }
    return settings.model_copy(update=dict(ConnectionSettings(**stack, **kept)))


def _check_names(names: Iterable[str], source: str) -> None:
    for name in names:
        if name not in Settings.model_fields:
            advice = "".join(f". Did you mean {near}?" for near in get_close_matches(name, Settings.model_fields, 1))
            raise StreamRecError(f"Bad setting{source}: {name}: no such setting{advice}")


def _check_variables() -> None:
    """Only near misses are refused, since Kubernetes and others add variables with our prefix."""
    names = (name.lower().removeprefix("stream_rec_") for name in os.environ if name.upper().startswith("STREAM_REC_"))
    near = (name for name in names if get_close_matches(name, Settings.model_fields, 1, cutoff=0.85))
    _check_names(near, " in a STREAM_REC_ variable")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StreamRecError(f"Cannot read the settings in {path}: {error}") from None

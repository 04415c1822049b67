"""Flags generated from the settings, so that a setting is named and described once."""

import inspect
import tomllib
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import SecretStr

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings, load_settings

if TYPE_CHECKING:
    from stream_rec.local.stack import Need

CliCommand = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

MODEL_FLAGS = ("kafka", "redis", "data_dir")
"""For commands that use a live model. Given a data folder, they get the settings that reach its stack."""
RULE_FLAGS = ("rating_scale", "weights")


def with_settings(*names: str, need: "Need" = "read") -> Callable[[CliCommand], CliCommand]:
    """Give a command a flag for each named setting, plus `--config` and `--set`, and pass it `settings`."""

    def decorate(command: CliCommand) -> CliCommand:
        @wraps(command)
        def run(config: Path | None, assignments: list[str] | None, **arguments: Any) -> None:
            flags = {name: _toml_value(value) for name, value in _pairs("--set", assignments).items()}
            for name in names:
                value = arguments.pop(name)
                if value is not None:
                    flags[name] = _pairs("--weight", value) if name == "weights" else value
            settings = load_settings(config, **flags)
            with ExitStack() as running:
                if settings.data_dir and set(MODEL_FLAGS) <= set(names):
                    from stream_rec.local.stack import open_stack

                    settings = running.enter_context(open_stack(settings, need))
                command(settings=settings, **arguments)

        own = [item for item in inspect.signature(command).parameters.values() if item.name != "settings"]
        parameters = [*own, *map(_flag_for, names), _CONFIG, _SET]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str, kind: Any, *spellings: str, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(*spellings, rich_help_panel="Settings", **details)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_for(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    if name == "weights":
        return _parameter(name, list[str], "--weight", metavar="TYPE=WEIGHT", help=field.description)
    default = field.default.get_secret_value() if isinstance(field.default, SecretStr) else field.default
    shown = ":".join(map(str, default)) if isinstance(default, tuple) else str(default or "")
    kind = field.annotation if field.annotation in (bool, int) else str
    return _parameter(name, kind, f"--{name.replace('_', '-')}", help=field.description, show_default=shown or False)


_CONFIG = _parameter("config", Path, "--config", envvar="STREAM_REC_CONFIG", help="TOML file of settings.")
_SET = _parameter("assignments", list[str], "--set", metavar="NAME=VALUE", help="Any other setting.")


def _pairs(flag: str, assignments: list[str] | None) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments or []]
    if not all(equals for _, equals, _ in parts):
        raise StreamRecError(f"{flag} takes NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in parts}


def _toml_value(text: str) -> Any:
    """Lists and tables are written as in the file. The rest stays text, for pydantic to convert."""
    if not text.startswith(("[", "{")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise StreamRecError(f"--set takes a list or table in TOML's spelling: {error}") from None

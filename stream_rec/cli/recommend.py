import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.cli.progress import progress_bar
from stream_rec.contracts.answers import Item, Recommendations
from stream_rec.contracts.list_options import UserStrategyName
from stream_rec.contracts.requests import ListRequest
from stream_rec.errors import StreamRecError, describe
from stream_rec.runtime import tune_for_one_job
from stream_rec.settings import Settings

if TYPE_CHECKING:
    from stream_rec.query.live.engine import Engine


def _as_json(description: str) -> Any:
    return typer.Option(metavar="JSON", help=description)


@with_settings(*MODEL_FLAGS)
def recommend(
    settings: Settings,
    user: Annotated[str | None, typer.Argument(metavar="[USER]")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Make a list for every user, into --output.")] = False,
    output: Annotated[Path | None, typer.Option(help="With --all: a .jsonl or .parquet file.")] = None,
    n: Annotated[int | None, typer.Option("-n", "--n", help="How many items.", show_default="10")] = None,
    scenario: Annotated[str | None, typer.Option(help="A stored set of parameters.")] = None,
    strategy: Annotated[UserStrategyName | None, typer.Option(help="How to score.")] = None,
    condition: Annotated[str | None, typer.Option("--filter", help="An SQL condition on items.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="Only items in any of these categories.")] = None,
    include_seen: Annotated[
        bool | None, typer.Option(help="Hide no item that the user has met, or all. By default, the model decides.")
    ] = None,
    fields: Annotated[list[str] | None, typer.Option(help="Properties to give with each item.")] = None,
    params: Annotated[str | None, _as_json("The values of :name in conditions.")] = None,
    boosts: Annotated[str | None, _as_json("Items to raise or bury.")] = None,
    pins: Annotated[str | None, _as_json("Items to put in given places.")] = None,
    max_per: Annotated[str | None, _as_json("The most items with one value of a property.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say what put each item in the list.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a user's list, or write every user's to a file."""
    tune_for_one_job()
    from stream_rec.query.live.engine import Engine
    from stream_rec.store.connection import BULK_SECONDS, QUERY_SECONDS, Store

    if everyone == (user is not None) or everyone != (output is not None):
        raise StreamRecError("Give one USER, or else --all and --output FILE.")
    given: dict[str, Any] = {"user_id": user, "n": n, "scenario": scenario, "strategy": strategy, "filter": condition}
    given |= {"category": category, "include_seen": include_seen, "fields": fields, "explain": explain}
    for name, text in {"params": params, "boosts": boosts, "pins": pins, "max_per": max_per}.items():
        try:
            given[name] = text and json.loads(text)
        except ValueError as error:
            raise StreamRecError(f"--{name.replace('_', '-')} is not JSON: {error}") from None
    try:
        request = ListRequest(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise StreamRecError(describe(error)) from None
    with closing(Store(settings, BULK_SECONDS if output else QUERY_SECONDS)) as store:
        engine = Engine(settings, store)
        if output:
            _write_all(engine, request, output)
        elif as_json:
            print(json.dumps(engine.recommend(request)))
        else:
            _print(engine.recommend(request))


def _write_all(engine: "Engine", request: ListRequest, output: Path) -> None:
    from stream_rec.query.live.all_users import FORMATS, every_user, write_lists

    if output.suffix.lower() not in FORMATS:
        raise StreamRecError("--output must end in .jsonl or .parquet.")
    user_ids = every_user(engine)
    with progress_bar("Listing", len(user_ids)) as advance:
        written = write_lists(engine, request, user_ids, output, advance)
    print(f"Lists for {written:,} user{'s' * (written != 1)} are in {output}")


def _print(answer: Recommendations) -> None:
    if not answer["known_user"]:
        typer.echo("The user is unknown, so this is the list for a new one.", err=True)
    for item in answer["items"]:
        reasons = ", ".join(map(_name, item.get("because", ())))
        cause = f"because of {reasons}" if reasons else item.get("cause", "").replace("_", " ")
        properties = "".join(_printable(f"  {name}={value}") for name, value in item.get("properties", {}).items())
        print(f"{item['score']:9.4f}  {_name(item)}{properties}" + (f"  ({cause})" if cause else ""))


def _name(item: Item) -> str:
    return _printable(f"{item['item_id']}  {item.get('title', '')}".rstrip())


def _printable(text: str) -> str:
    """Control characters are spelled out, so that no id or title can steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)

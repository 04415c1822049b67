import json
from contextlib import closing
from typing import Annotated

import typer
from pydantic import ValidationError

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.contracts.answers import Item
from stream_rec.contracts.list_options import StrategyName
from stream_rec.contracts.requests import ListRequest
from stream_rec.errors import StreamRecError, describe
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS)
def recommend(
    settings: Settings,
    user: str,
    n: Annotated[int, typer.Option("-n", "--n", help="How many items.")] = 10,
    category: Annotated[list[str] | None, typer.Option(help="Only items in any of these categories.")] = None,
    strategy: Annotated[StrategyName | None, typer.Option(help="How to score.")] = None,
    include_seen: Annotated[
        bool | None, typer.Option(help="Hide no item that the user has met, or all. By default, the model decides.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say what put each item in the list.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a user's list."""
    from stream_rec.query.live.engine import Engine
    from stream_rec.store.connection import Store

    try:
        request = ListRequest(
            user_id=user, n=n, category=category or [], strategy=strategy, include_seen=include_seen, explain=explain
        )
    except ValidationError as error:
        raise StreamRecError(describe(error)) from None
    with closing(Store(settings)) as store:
        answer = Engine(settings, store).recommend(request)
    if as_json:
        print(json.dumps(answer))
        return
    if not answer["known_user"]:
        typer.echo("The user is unknown, so this is the list for a new one.", err=True)
    for item in answer["items"]:
        reasons = ", ".join(map(_name, item.get("because", ())))
        cause = f"because of {reasons}" if reasons else item.get("cause", "").replace("_", " ")
        print(f"{item['score']:9.4f}  {_name(item)}" + (f"  ({cause})" if cause else ""))


def _name(item: Item) -> str:
    """Control characters are spelled out, so that no id or title can steer the terminal."""
    text = f"{item['item_id']}  {item.get('title', '')}".rstrip()
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)

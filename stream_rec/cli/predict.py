import json
from contextlib import closing

import typer

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS)
def predict(settings: Settings, user: str, item: str, as_json: AsJson = False) -> None:
    """Print the rating that a user would give an item."""
    from stream_rec.query.live.engine import Engine
    from stream_rec.store.connection import Store

    with closing(Store(settings)) as store:
        (prediction,) = Engine(settings, store).predict([{"user_id": user, "item_id": item}])
    if as_json:
        print(json.dumps(prediction))
        return
    for kind, known in (("user", prediction["known_user"]), ("item", prediction["known_item"])):
        if not known:
            typer.echo(f"The {kind} is unknown, so this is the estimate for a new one.", err=True)
    print(f"{prediction['rating']:.2f}")

import json
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import typer

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS)
def status(settings: Settings, as_json: AsJson = False) -> None:
    """Show counts, lag and rolling accuracy."""
    from stream_rec.monitoring.status import StatusReader
    from stream_rec.store.connection import Store

    with closing(StatusReader(settings, Store(settings))) as reader:
        figures = reader.read()
    if reader.broker_fault:
        typer.echo(f"The lag is unknown. {reader.broker_fault}", err=True)
    if as_json:
        print(json.dumps(figures))
        return
    variants, test, _ = (figures.pop(name) for name in ("variants", "test", "other_tests"))
    for name, value in figures.items():
        shown = "-" if value is None else f"{value:.4f}" if isinstance(value, float) else f"{value:,}"
        print(f"{name:<27}{shown:>12}")
    if test["started_at"]:
        print(f"A/B test {test['id']}, since {datetime.fromtimestamp(test['started_at'], UTC):%Y-%m-%d %H:%M} UTC")
    for name, variant in variants.items():
        print(
            f"variant {name}: {variant['impressions']:,} impression{'s' * (variant['impressions'] != 1)}, "
            f"click-through {_interval(variant['click_through'])}, conversion {_interval(variant['conversion'])}"
        )


def _interval(estimate: dict[str, Any]) -> str:
    return "-" if estimate["rate"] is None else "{rate:.2%} ({low:.2%} to {high:.2%})".format(**estimate)

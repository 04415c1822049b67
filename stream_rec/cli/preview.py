from contextlib import closing
from typing import Annotated

import typer
from pydantic_core import to_json

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.config.sources import PRESETS, Source
from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings
from stream_rec.sources.choice import named_source

_SHOWN_CHARACTERS = 300


@with_settings(*MODEL_FLAGS)
def preview(
    settings: Settings,
    topic: Annotated[str | None, typer.Argument(help="One source's topic. By default, all of them.")] = None,
    preset: Annotated[str | None, typer.Option(help=f"Try this on the topic: {', '.join(PRESETS)}.")] = None,
    count: Annotated[int, typer.Option("-n", "--n", min=1, max=10_000, help="Messages of each source.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show what a source's latest messages would become. Nothing is learned."""
    from stream_rec.kafka.topics import Topics
    from stream_rec.monitoring.preview import expected_rules, preview_source

    sources: list[Source] = [each for each in settings.sources if each.topic]
    if named := named_source(sources, preset, None if preset else topic):
        sources = [named.model_copy(update={"topic": topic})]
    if not sources or not sources[0].topic:
        raise StreamRecError("Give a --config file that has `sources`, or a topic and a --preset")
    rules = expected_rules(settings)
    with closing(Topics(settings)) as topics:
        for source in sources:
            shown = preview_source(topics, source, settings, rules, count)
            for each in shown:
                if as_json:
                    print(to_json(each, bytes_mode="hex").decode())
                    continue
                # As JSON, so that a message cannot send control codes to the terminal.
                text = to_json(each["message"], bytes_mode="hex", ensure_ascii=True).decode()
                print(
                    f"{source.topic} partition {each['partition']} offset {each['offset']}: {text[:_SHOWN_CHARACTERS]}"
                )
                outcomes = [to_json(made, ensure_ascii=True).decode() for made in each["yields"]]
                for outcome in [f"rejected: {each['rejected']}"] if each["rejected"] else outcomes or ["skipped"]:
                    print(f"  -> {outcome}")
            rejected, used = (sum(bool(each[name]) for each in shown) for name in ("rejected", "yields"))
            counts = f"{used} would be learned, {len(shown) - used - rejected} skipped and {rejected} rejected"
            typer.echo(f"Of the last {len(shown)} messages of {source.topic}, {counts}.", err=True)

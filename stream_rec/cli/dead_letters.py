from contextlib import closing
from typing import Annotated

import typer

from stream_rec.cli.options import MODEL_FLAGS, AsJson, with_settings
from stream_rec.settings import Settings


@with_settings(*MODEL_FLAGS, need="learn")
def dead_letters(
    settings: Settings,
    resend: Annotated[bool, typer.Option("--resend", help="Send again those that the settings now accept.")] = False,
    as_json: AsJson = False,
) -> None:
    """List rejected messages with their causes, or send them again."""
    from consumers.dead_letters.queue import DeadLetterQueue
    from consumers.dead_letters.resend import send_again

    with closing(DeadLetterQueue(settings)) as queue:
        if resend:
            sent, refused = send_again(queue, settings)
            advice = " Restart a consumer, or `up`, with the weights, scale or mapping that they need." * bool(refused)
            typer.echo(f"Sent {sent:,} again. The settings still refuse {refused:,}.{advice}", err=True)
            return
        listed = 0
        for letter in queue.read():
            listed += 1
            # Quoted, so that a message cannot send control codes to the terminal.
            location = f"{letter.topic} partition {letter.partition} offset {letter.offset}"
            print(letter.encode().decode() if as_json else f"{location}: {letter.cause}: {letter.value[:200]!r}")
    typer.echo(f"Dead letters: {listed:,}, with any that were since sent again.", err=True)

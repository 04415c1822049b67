"""What travels on the topic: events, and the commands that change the catalogue, a user or a scenario."""

from typing import Annotated, Literal, final

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from stream_rec.contracts import limits
from stream_rec.contracts.events import EVENT, Id, ItemUpdate, TopicEvent, UserUpdate
from stream_rec.contracts.list_options import Scenario
from stream_rec.errors import Rejected, describe


@final
class PutItem(TypedDict):
    command: Literal["put_item"]
    item: ItemUpdate


@final
class PutUser(TypedDict):
    command: Literal["put_user"]
    user: UserUpdate


@final
class PutScenario(TypedDict):
    command: Literal["put_scenario"]
    scenario: Scenario


@final
class Delete(TypedDict):
    command: Literal["delete_user", "delete_item", "delete_scenario"]
    id: Id


Command = PutItem | PutUser | PutScenario | Delete
"""No command is also a valid event, so no field that a user adds to an event can turn it into one."""

Yield = TopicEvent | PutItem | PutUser | PutScenario | Delete
"""An event or a command."""

COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="command")])


def key_of(message: Yield) -> bytes:
    """The id of its user, item or scenario."""
    if "user_id" in message:
        return str(message["user_id"]).encode()
    if message["command"] == "put_item":
        return str(message["item"]["item_id"]).encode()
    if message["command"] == "put_user":
        return str(message["user"]["user_id"]).encode()
    return (message["scenario"].name if message["command"] == "put_scenario" else str(message["id"])).encode()


def decode(message: bytes | None) -> TopicEvent | Command:
    """Read one Kafka message, or raise `Rejected` with the cause."""
    if not message:
        raise Rejected("the message is empty")
    if len(message) > limits.MESSAGE_BYTES:
        raise Rejected(f"the message has {len(message):,} bytes, and the limit is {limits.MESSAGE_BYTES:,}")
    try:
        event: TopicEvent = EVENT.validator.validate_json(message)
    except ValidationError as as_event:
        try:
            return COMMAND.validate_json(message)
        except ValidationError as as_command:
            names_a_command = bool(as_command.errors()[0]["loc"])
            raise Rejected(describe(as_command if names_a_command else as_event)) from None
    return event

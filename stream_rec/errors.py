"""Errors whose message is all that a user needs: commands print them on one line, with no traceback."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails


class StreamRecError(Exception):
    """Something that the user can fix. The message names the cause and what to do."""


class Rejected(StreamRecError, ValueError):
    """An event or command that breaks the contract."""


class Unavailable(StreamRecError):
    """Kafka or Redis cannot serve us now. Trying again later may work."""


class BrokerUnavailable(Unavailable):
    """Kafka cannot serve us now. What a consumer has loaded from Redis is still good."""


class RegistryUnavailable(Unavailable):
    """A message's schema cannot be had now, so the message must wait."""


class RedisFull(Unavailable):
    """Redis refused a write for lack of memory. A smaller one may fit."""


class RedisDenied(StreamRecError):
    """Redis accepted our user, whose ACL rule lacks a command or a key. Trying again cannot work."""


def cause_of(fault: ErrorDetails) -> str:
    plain = {"extra_forbidden": "no such name is known here", "model_type": "must be a table of names and values"}
    return plain.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")


def describe(error: ValidationError) -> str:
    """Name each bad field and why. Values are left out, since they may be secrets or users' data."""
    causes = []
    for fault in error.errors(include_url=False, include_input=False)[:5]:
        field = ".".join(map(str, fault["loc"]))[:100]
        causes.append(f"{field}: {cause_of(fault)}" if field else cause_of(fault))
    return "; ".join(causes)

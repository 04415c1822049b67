"""Kafka Connect's JSON, which may wrap a message with its schema."""

from base64 import b64decode
from decimal import Decimal
from typing import Any

from stream_rec.errors import Rejected

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


def unwrapped(message: Any) -> Any:
    """The payload, with its decimals as numbers. Any other message stays as it is."""
    if type(message) is not dict or len(message) != 2 or "schema" not in message or "payload" not in message:
        return message
    try:
        return _decoded(message["payload"], message["schema"] or {})
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        raise Rejected("the payload does not fit its schema") from None


def _decoded(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, str) and schema.get("name") == _DECIMAL:
        return _decimal(value, schema["parameters"]["scale"])
    if not isinstance(value, dict):
        return value
    if schema.get("name") == _VARIABLE_DECIMAL:
        return _decimal(value["value"], value["scale"])
    fields = {field["field"]: field for field in schema.get("fields", ())}
    return {name: _decoded(member, fields.get(name, {})) for name, member in value.items()}


def _decimal(text: str, scale: int | str) -> Decimal:
    return Decimal(int.from_bytes(b64decode(text)[:64], signed=True)).scaleb(-int(scale))

"""Protobuf messages as plain values, under the names of their .proto file."""

from typing import Any

from google.protobuf.json_format import MessageToDict


def as_dict(message: Any, keeps_zeros: bool) -> Any:
    """proto3 cannot tell a zero from a number that was not set. A stock of 0 matters, and a user 0 is no user."""
    if message.DESCRIPTOR.file.package == "google.protobuf":
        return MessageToDict(message)
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _plain(of_values, each, keeps_zeros) for key, each in value.items()}
        elif field.is_repeated:
            fields[field.name] = [_plain(field, each, keeps_zeros) for each in value]
        elif message.HasField(field.name) if field.has_presence else value or keeps_zeros or field.enum_type:
            fields[field.name] = _plain(field, value, keeps_zeros)
    return fields


def _plain(field: Any, value: Any, keeps_zeros: bool) -> Any:
    if field.message_type:
        return as_dict(value, keeps_zeros)
    known = field.enum_type and field.enum_type.values_by_number.get(value)
    return known.name if known else value

"""Reads the arguments that a model sends to a tool."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.tools.schema import Schema, schema_of
from clawtrio.tools.tool import A, ToolError

# Parameter names that models learnt from other programs. Keys are in lower case, without `_`.
_ALIASES = {
    "filepath": "path",
    "oldstring": "oldText",
    "newstring": "newText",
    "cmd": "command",
    "to": "target",
    "caption": "message",
    "timeoutseconds": "runTimeoutSeconds",
}


def decode_arguments(arguments: type[A], given: Mapping[str, Any]) -> A:
    """The model's arguments. Accepts other spellings of a name, null for no value, and a similar type.

    An unknown name is passed over, unless the Struct forbids unknown fields.
    """
    schema = schema_of(arguments)
    properties = schema["properties"]
    values = {}
    for key, value in given.items():
        name = key if key in properties else _parameter_for(key, properties)
        if name is None and value and arguments.__struct_config__.forbid_unknown_fields:
            values[key] = value
        if name is None or (name != key and given.get(name) is not None):
            continue
        if (value := _coerce(value, properties[name])) is not None:
            values[name] = value
    try:
        return msgspec.convert(values, arguments, strict=False)
    except msgspec.ValidationError as error:
        expected = ", ".join(_describe(name, schema) for name in properties)
        raise ToolError(f"Bad arguments: {str(error)[:300]}. The parameters are: {expected}.") from None


def _parameter_for(key: str, properties: Schema) -> str | None:
    folded = key.strip().replace("_", "").lower()
    for name in properties:
        if name.replace("_", "").lower() == folded:
            return name
    return _ALIASES[folded] if _ALIASES.get(folded) in properties else None


def _coerce(value: Any, schema: Schema) -> Any:
    kind = schema.get("type")
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if not isinstance(value, str) or kind is None or (kind == "string" and "enum" not in schema):
        return value
    word = value.strip()
    if "enum" in schema:
        return next(
            (choice for choice in schema["enum"] if str(choice).lower() == word.lower()), word or None
        )
    if word.lower() in ("", "null"):
        return None
    if kind not in ("array", "object"):
        return word
    with suppress(msgspec.DecodeError):
        if isinstance(parsed := jsonio.loads(word), list | dict):
            return parsed
    return [value] if kind == "array" else value


def _describe(name: str, schema: Schema) -> str:
    field = schema["properties"][name]
    kind = "|".join(map(str, field["enum"])) if "enum" in field else field.get("type", "any")
    return f"{name} ({kind}{', required' if name in schema.get('required', ()) else ''})"

"""A tool's parameters: the schema that a model is shown, and the reading of what it sends."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.tools.tool import A, Arguments, ToolError

Schema = dict[str, Any]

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
# The schema keys that a model is shown. Bounds and defaults would cost tokens in every request, and
# the error for a wrong value names its bound.
_KEPT = ("type", "enum", "description")

_schemas: dict[type[Arguments], Schema] = {}


def schema_of(arguments: type[Arguments]) -> Schema:
    """Flat, with no references, titles or null unions, which some model servers refuse."""
    if arguments not in _schemas:
        full = msgspec.json.schema(arguments)
        _schemas[arguments] = _compact(full, full["$defs"])
    return _schemas[arguments]


def schema_without(arguments: type[Arguments], *hidden: str) -> Schema:
    schema = schema_of(arguments)
    return {**schema, "properties": {k: v for k, v in schema["properties"].items() if k not in hidden}}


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


def _compact(node: Schema, definitions: Schema) -> Schema:
    if "$ref" in node:
        # A Struct's docstring is for the reader of the code.
        target = {**definitions[node["$ref"].rpartition("/")[2]], "description": node.get("description")}
        return _compact(target, definitions)
    if "anyOf" in node:
        choices = [choice for choice in node["anyOf"] if choice.get("type") != "null"]
        outer = {key: value for key, value in node.items() if key != "anyOf"}
        return _compact({**choices[0], **outer}, definitions)
    compact = {key: node[key] for key in _KEPT if node.get(key)}
    if "enum" in compact:
        compact["enum"] = [value for value in compact["enum"] if value is not None]
        compact = {"type": "string" if isinstance(compact["enum"][0], str) else "integer", **compact}
    if "properties" in node:
        compact["properties"] = {
            name: _compact(field, definitions) for name, field in node["properties"].items()
        }
    if node.get("required"):
        compact["required"] = node["required"]
    if compact.get("type") == "array":
        compact["items"] = _compact(node.get("items") or {}, definitions)
    return compact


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

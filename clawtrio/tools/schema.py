"""The JSON Schema of a tool's parameters, as a model is shown it."""

from typing import Any

import msgspec

Schema = dict[str, Any]

# The schema keys that a model is shown. Bounds and defaults would cost tokens in every request, and
# the error for a wrong value names its bound.
_KEPT = ("type", "enum", "description")

_schemas: dict[type[msgspec.Struct], Schema] = {}


def schema_of(arguments: type[msgspec.Struct]) -> Schema:
    """Flat, with no references, titles or null unions, which some model servers refuse."""
    if arguments not in _schemas:
        full = msgspec.json.schema(arguments)
        _schemas[arguments] = _compact(full, full["$defs"])
    return _schemas[arguments]


def schema_without(arguments: type[msgspec.Struct], *hidden: str) -> Schema:
    schema = schema_of(arguments)
    return {**schema, "properties": {k: v for k, v in schema["properties"].items() if k not in hidden}}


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

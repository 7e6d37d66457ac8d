"""The config's Structs as a JSON Schema (draft 7), for editors, the API and the reference."""

from collections.abc import Mapping
from typing import Any, Literal, Union

import msgspec

from clawtrio.config.decode import Shape, keys_of, shape_of
from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.schema.base import Section
from clawtrio.config.schema.root import Config

Schema = dict[str, Any]

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}


def json_schema() -> Schema:
    """`x-unsupported` lists the keys of Clawdbot's that an object accepts and ignores."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "clawtrio", **_section(Config)}


def takes_text(path: KeyPath) -> bool:
    """Whether the value at `path` can only be a string."""
    schema = json_schema()
    if path[:2] == ("agents", "entries") and path[2:]:
        path = ("agents", "list", 0, *path[3:])
    for key in path:
        schema = schema.get("anyOf", [schema])[0]
        known = schema.get("properties", {}).get(key)
        schema = known or schema.get("items") or schema.get("additionalProperties", {})
    return schema.get("type") == "string"


def _section(cls: type[Section]) -> Schema:
    cls = cls.concrete()
    keys = keys_of(cls)
    defaults = dict(zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False))
    properties = {}
    for key, (name, annotation) in keys.fields.items():
        properties[key] = _schema(shape_of(annotation))
        default = defaults.get(name)
        if type(default) in _TYPES or (isinstance(default, tuple) and default):
            properties[key]["default"] = msgspec.to_builtins(default)
    schema: Schema = {"type": "object", "properties": properties}
    if keys.mandatory:
        schema["required"] = list(keys.mandatory)
    if unsupported := keys.unsupported - keys.fields.keys():
        schema["x-unsupported"] = sorted(unsupported)
    if cls.other_keys:
        schema |= _schema(shape_of(cls.__annotations__[cls.other_keys]))
    return {"anyOf": [schema, {"type": "string"}]} if cls.shorthand else schema


def _schema(shape: Shape) -> Schema:
    kind, arguments = shape.kind, shape.arguments
    if kind is Section:
        return _section(arguments[0])
    if kind is Union:
        return {"anyOf": list(map(_schema, arguments))}
    if kind is Literal:
        return {"type": "string", "enum": list(arguments)}
    if kind is tuple:
        return {"type": "array", "items": _schema(arguments[0])}
    if kind is Mapping:
        return {"type": "object", "additionalProperties": _schema(arguments[1])}
    if kind is Any:
        return {}
    bounds = shape.bounds
    limits = {"minimum": bounds.ge, "maximum": bounds.le}
    return {"type": _TYPES[kind], **{name: limit for name, limit in limits.items() if limit is not None}}

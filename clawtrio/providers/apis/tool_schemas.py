"""Rewrites tools so that a model's server accepts them. It refuses a whole request for one that it dislikes.

All APIs get the same subset of JSON Schema. The rewrite only loosens a schema, and the tool itself still
checks its arguments. What differs between APIs is in `ToolLimits`.
"""

import functools
import logging
import re
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.conversation import ToolSpec
from clawtrio.providers.apis.wire import Json

log = logging.getLogger(__name__)

MAX_DEPTH = 24
# References that name each other can multiply a small schema without end.
MAX_INLINED_BYTES = 64 * 1024

_COMBINATORS = ("allOf", "anyOf", "oneOf")
# The keywords that are passed on as they are, if their value is of this type.
_PLAIN: dict[str, type | tuple[type, ...]] = {
    "description": str,
    "title": str,
    "format": str,
    "enum": list,
    "default": object,
    "examples": list,
    "uniqueItems": bool,
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties"), int),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), (int, float)
    ),
}
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
# Unicode classes, look-around, named groups and back-references: some server's regex engine refuses each.
_UNPORTABLE_PATTERN = re.compile(r"\\[pPk1-9]|\\u\{|\(\?(?!:)")


class ToolLimits(msgspec.Struct, frozen=True):
    """What one API demands of a request's tools. Names are regular expressions."""

    count: int | None = None
    tool_name: str = ".*"
    parameter_name: str = ".*"


def acceptable(tools: tuple[ToolSpec, ...], limits: ToolLimits, model_ref: str) -> tuple[ToolSpec, ...]:
    """The tools that the API can take, in order. The log names those that it cannot."""
    kept = []
    for tool in tools:
        if limits not in tool.forms:
            tool.forms[limits] = _form(tool, limits)
        if form := tool.forms[limits]:
            kept.append(form)
        else:
            _warn_once(f"{model_ref} is not offered {tool.name}: its API refuses a name in that tool")
    if limits.count and len(kept) > limits.count:
        _warn_once(
            f"{model_ref} takes {limits.count} tools, so it is not offered {kept[limits.count].name} or any "
            f"after it ({len(kept) - limits.count} in all). Choose which to leave out with tools.deny"
        )
    return tuple(kept[: limits.count])


@functools.lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _form(tool: ToolSpec, limits: ToolLimits) -> ToolSpec | None:
    schema = _as_plain_object(_Rewriter(tool.parameters).rewrite(tool.parameters))
    refused = {name for name in schema["properties"] if not re.fullmatch(limits.parameter_name, name, re.S)}
    if refused.intersection(schema.get("required", ())) or not re.fullmatch(limits.tool_name, tool.name):
        return None
    schema["properties"] = {name: each for name, each in schema["properties"].items() if name not in refused}
    return ToolSpec(tool.name, tool.description, schema)


def _as_plain_object(schema: Json) -> Json:
    """No API takes alternatives at the top, so their properties are pooled."""
    properties: Json = {}
    required = list(schema.get("required", ()))
    for keyword in _COMBINATORS:
        for branch in map(_as_plain_object, schema.get(keyword, ())):
            properties |= branch["properties"]
            required += branch.get("required", ()) if keyword == "allOf" else ()
    properties |= schema.get("properties", {})
    result = {key: value for key, value in schema.items() if key not in ("enum", "required", *_COMBINATORS)}
    result |= {"type": "object", "properties": properties}
    if required := [name for name in dict.fromkeys(required) if name in properties]:
        result["required"] = required
    return result


class _Rewriter:
    """Copies one schema, with its references written out: Ollama drops them unread."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._inlined_bytes = 0

    def rewrite(self, schema: Any, depth: int = 0, within: tuple[str, ...] = ("#",)) -> Json:
        """`within` holds the references that are being written out. One that recurs allows any value."""
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            siblings = {key: value for key, value in schema.items() if key != "$ref"}
            target = {} if reference in within else self._target(reference)
            return self.rewrite(target | siblings, depth + 1, (*within, reference))
        inner = functools.partial(self.rewrite, depth=depth + 1, within=within)
        result = _own_keywords(schema)
        if isinstance(properties := schema.get("properties"), dict):
            result["properties"] = {name: inner(each) for name, each in properties.items()}
        if isinstance(required := schema.get("required"), list):
            result["required"] = [name for name in required if isinstance(name, str)]
        others = schema.get("additionalProperties")
        if isinstance(others, bool | dict) and "patternProperties" not in schema:
            result["additionalProperties"] = others if isinstance(others, bool) else inner(others)
        for keyword in _COMBINATORS:
            if (branches := schema.get(keyword)) and isinstance(branches, list):
                result[keyword] = [inner(branch) for branch in branches]
        if "items" in schema or "array" in _types(schema):
            items = schema.get("prefixItems") or schema.get("items")
            is_tuple = isinstance(items, list) and items
            result["items"] = {"anyOf": [inner(each) for each in items or ()]} if is_tuple else inner(items)
        return result

    def _target(self, reference: str) -> Json:
        if not reference.startswith("#/") or self._inlined_bytes > MAX_INLINED_BYTES:
            return {}
        found = jsonio.pointed_at(self._root, reference[1:])
        if not isinstance(found, dict):
            return {}
        self._inlined_bytes += len(jsonio.dumps(found))
        return found


def _types(schema: Json) -> list[str]:
    stated = schema.get("type")
    return [name for name in (stated if isinstance(stated, list) else [stated]) if name in _TYPES]


def _own_keywords(schema: Json) -> Json:
    """The keywords that hold no further schema."""
    result: Json = {}
    if types := _types(schema):
        result["type"] = types if len(types) > 1 else types[0]
    for key, value in schema.items():
        # An old draft has `exclusiveMinimum: true`, and to Python that is a number.
        is_misplaced_flag = isinstance(value, bool) and key not in ("default", "uniqueItems")
        if isinstance(value, _PLAIN.get(key, ())) and not is_misplaced_flag:
            result[key] = value
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if isinstance(pattern := schema.get("pattern"), str) and not _UNPORTABLE_PATTERN.search(pattern):
        result["pattern"] = pattern
    return result

"""Writes docs/reference/config.md from the Structs: `python -m tests.config.reference`."""

import json
from pathlib import Path

from clawtrio.config.describe import json_schema

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "config.md"
INTRODUCTION = """\
# Config reference

Every key that clawtrio reads, with its type and default. [Configuration](../config.md) explains the file, and
links to the page that says what each section does. An empty default means unset: the value is inherited, or
chosen as that page says. `[]` stands for each item of a list and `*` for a name of your choosing. Keys
listed as not supported load with a warning, unless their value is a
[restriction](../config.md#restrictions-are-never-ignored).

`python -m tests.config.reference` writes this page from `clawtrio/config/schema/`, and a test holds the two
together.
"""
_NAMES = {"string": "text", "boolean": "true or false", "integer": "whole number", "number": "number"}
# A smaller object is quicker to read again than to look up.
_WORTH_A_POINTER = 4


def kind(schema):
    if "anyOf" in schema:
        return ", or ".join(map(kind, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{word}`" for word in schema["enum"])
    if "items" in schema:
        return f"list of: {kind(schema['items'])}"
    if schema.get("type") == "object":
        return "object" if "properties" in schema else f"object of: {kind(schema['additionalProperties'])}"
    bounds = "".join(
        f" {word} {schema[key]}" for key, word in (("minimum", "from"), ("maximum", "to")) if key in schema
    )
    return _NAMES.get(schema.get("type"), "anything") + bounds


def objects_in(schema, path):
    """The objects with keys of their own that a value is, or holds directly."""
    if "properties" in schema:
        yield path, schema
        return
    for option in schema.get("anyOf", ()):
        yield from objects_in(option, path)
    if "items" in schema:
        yield from objects_in(schema["items"], f"{path}[]")
    if "additionalProperties" in schema:
        yield from objects_in(schema["additionalProperties"], f"{path}.*")


class Page:
    def __init__(self):
        self._first_at = {}

    def value(self, path, schema, required=False):
        """Table rows, and the keys below `path` that are not supported."""
        if "properties" not in schema:
            default = (
                "required"
                if required
                else f"`{json.dumps(schema['default'])}`"
                if "default" in schema
                else ""
            )
            yield f"| `{path}` | {kind(schema)} | {default} |"
        for inner_path, inner in objects_in(schema, path):
            yield from self._object(inner_path, inner)

    def _object(self, path, schema):
        keys = schema["properties"]
        first = self._first_at.setdefault(json.dumps(schema), path)
        if path.endswith(".accounts.*"):
            yield f"| `{path}` | the keys of `{path.removesuffix('.accounts.*')}`, except `accounts` | |"
            return
        if first != path and len(keys) >= _WORTH_A_POINTER:
            yield f"| `{path}` | as `{first}` | |"
            return
        for key, inner in keys.items():
            yield from self.value(f"{path}.{key}", inner, key in schema.get("required", ()))
        if "additionalProperties" in schema:
            yield from self.value(f"{path}.*", schema["additionalProperties"])
        if unsupported := schema.get("x-unsupported"):
            yield f"| `{path}.` … | not supported: {listing(unsupported)} | |"


def listing(keys):
    return ", ".join(f"`{key}`" for key in keys)


def render():
    root, page, parts = json_schema(), Page(), [INTRODUCTION]
    for key, schema in root["properties"].items():
        rows = ["| Key | Type | Default |", "|---|---|---|", *page.value(key, schema)]
        parts += [f"## {key}\n", "\n".join(rows) + "\n"]
    return "\n".join([*parts, "## Sections that are not supported\n", listing(root["x-unsupported"]) + "\n"])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

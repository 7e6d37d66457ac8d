"""The head of a SKILL.md.

Many real ones are not valid YAML as a whole (a colon in the description, JSON5 as metadata), so each
key that matters is read by itself, and the others are not read at all.
"""

import re
from typing import Any

import msgspec
import pyjson5

from clawtrio import jsonio
from clawtrio.files import decode_text

MAX_HEAD_BYTES = 32 * 1024
MAX_NAME_CHARACTERS = 100
MAX_DESCRIPTION_CHARACTERS = 1024
_MAX_NESTING = 20
_KEY = re.compile(r"""["']?([\w-]+)["']?[ \t]*:(.*)""")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False, "": False}
# Clawdbot's name, its later ones, and its earlier one.
_METADATA_KEYS = ("clawdbot", "moltbot", "openclaw", "clawdis")


class BrokenSkill(Exception):
    """A SKILL.md that cannot be used. The message says what to fix."""


class Needs(msgspec.Struct, frozen=True, rename="camel"):
    bins: tuple[str, ...] = ()
    any_bins: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    config: tuple[str, ...] = ()
    os: tuple[str, ...] = ()


class FrontMatter(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of a SKILL.md that we read."""

    name: str
    description: str
    hidden: bool
    key: str
    always: bool
    needs: Needs
    primary_env: str | None
    emoji: str | None


def parse_front_matter(head: bytes, folder_name: str) -> FrontMatter:
    entries = _entries(decode_text(head, "replace"))
    name = _scalar(entries.get("name", "")) or folder_name
    description = _scalar(entries.get("description", ""))
    if not description:
        raise BrokenSkill("its front matter has no description")
    if len(name) > MAX_NAME_CHARACTERS:
        raise BrokenSkill(f"its name is longer than {MAX_NAME_CHARACTERS} characters")
    metadata = _mapping(_structure(entries.get("metadata", "")), "metadata")
    gates = _mapping(next((metadata[key] for key in _METADATA_KEYS if key in metadata), None), "clawdbot")
    requires = _mapping(gates.get("requires"), "requires")
    needs = {key: _words(requires.get(key), key) for key in ("bins", "anyBins", "env", "config")}
    systems = tuple(system.lower() for system in _words(gates.get("os"), "os"))
    primary_env = _text(gates.get("primaryEnv"))
    if primary_env and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", primary_env):
        raise BrokenSkill("its primaryEnv is not the name of a variable")
    return FrontMatter(
        name=name,
        description=description[:MAX_DESCRIPTION_CHARACTERS],
        hidden=_boolean(_scalar(entries.get("disable-model-invocation", "")), "disable-model-invocation"),
        key=_text(gates.get("skillKey")) or name,
        always=_boolean(gates.get("always") or "", "always"),
        needs=msgspec.convert({**needs, "os": systems}, Needs),
        primary_env=primary_env,
        emoji=_text(gates.get("emoji")),
    )


def _entries(text: str) -> dict[str, str]:
    """What follows each top-level key, unparsed."""
    if "\0" in text[:8]:
        raise BrokenSkill("it is not UTF-8 text; save it as UTF-8")
    first, *lines = re.split(r"\r\n|\r|\n", text.lstrip())
    if first.rstrip() != "---":
        raise BrokenSkill("it must start with a line of ---, followed by name: and description:")
    entries: dict[str, list[str]] = {}
    current: list[str] = []
    for line in lines:
        if line.rstrip() == "---":
            if any("\ufffd" in each for each in entries.get("description", ())):
                raise BrokenSkill("it is not UTF-8 text; save it as UTF-8")
            return {key: "\n".join(value) for key, value in entries.items()}
        if entry := _KEY.fullmatch(line):
            current = entries[entry[1].lower()] = [entry[2]]
        elif not line.startswith("#"):
            current.append(line)
    raise BrokenSkill(f"no line of --- ends its front matter within {MAX_HEAD_BYTES >> 10} KiB")


def _scalar(source: str) -> str:
    if source.lstrip().startswith(("'", '"', "|", ">")):
        try:
            if isinstance(value := _yaml(source), str):
                return _text(value) or ""
        except BrokenSkill:
            pass  # Such as: "Fast" mode for ...
    return _text(re.sub(r"\s#\s.*", "", source)) or ""


def _structure(source: str) -> object:
    value = source if source.lstrip().startswith("{") else _yaml(source) if source.strip() else None
    if not isinstance(value, str) or not value:
        return value
    try:
        return pyjson5.decode(value.strip(), _MAX_NESTING)
    except pyjson5.Json5Exception:
        return _yaml(value)


def _yaml(source: str) -> object:
    """Every scalar stays a string, and no tag builds an object."""
    import yaml

    document, depth = f"value: {source}", 0
    try:
        for event in yaml.parse(document, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):
                raise BrokenSkill("its metadata uses a YAML alias (*name); write the value out")
            if depth > _MAX_NESTING:
                raise BrokenSkill(f"its metadata is nested more than {_MAX_NESTING} deep")
        return yaml.load(document, yaml.BaseLoader)["value"]
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        problem = getattr(error, "problem", None) or "a character is not allowed"
        raise BrokenSkill(f"its metadata is neither JSON5 nor YAML ({problem})") from None


def _mapping(value: object, key: str) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise BrokenSkill(f"its {key} must be an object")
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    # YAML reads the two escapes of an emoji as two surrogates, which `well_formed` joins.
    return " ".join(re.sub(r"[\x00-\x1f]", " ", jsonio.well_formed(value)).split()) or None


def _words(value: object, key: str) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise BrokenSkill(f"its {key} must be a list of names")
    return tuple(filter(None, map(_text, items)))


def _boolean(value: object, key: str) -> bool:
    if (meaning := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise BrokenSkill(f"its {key} must be true or false")
    return meaning

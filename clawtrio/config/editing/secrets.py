"""Hides the secrets in a config as written, and puts them back into an edited copy."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.editing.splice import Splicer
from clawtrio.config.schema.root import Config
from clawtrio.config.tree import Source, format_path
from clawtrio.errors import UserError

REDACTED = "__CLAWTRIO_REDACTED__"
SECRET_NAME = r"token|password|passphrase|secret|api_?key|credentials?"

_SECRET_KEY = re.compile(f"({SECRET_NAME})$", re.IGNORECASE)
# Sections whose keys the user chooses, so any value in them may be a secret.
_OPEN_SECTIONS = frozenset({"env", "headers", "config", "args"})
_URL_WITH_LOGIN = re.compile(r"\s*\w+://(?:[^/]*@|.*\?)", re.DOTALL)
_VARIABLE = re.compile(r"\$\{[A-Z_][A-Z0-9_]*\}")
# JavaScript would round a larger number, and so change an id.
_LARGEST_EXACT = 2**53


def takes_secret(path: KeyPath) -> bool:
    """Whether any value in this place counts as a secret."""
    is_named = bool(path) and _SECRET_KEY.search(str(path[-1])) is not None
    return is_named or not _OPEN_SECTIONS.isdisjoint(path[:-1])


def is_secret(path: KeyPath, value: Any) -> bool:
    if type(value) not in (str, int) or value == "" or _VARIABLE.fullmatch(str(value)) or "$include" in path:
        return False
    # A proxy may be written without a scheme, and with any character in its password.
    is_proxy_login = bool(path) and str(path[-1]).lower().endswith("proxy") and "@" in str(value)
    return takes_secret(path) or is_proxy_login or _URL_WITH_LOGIN.match(str(value)) is not None


def secrets_in(value: object, path: KeyPath = ()) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from secrets_in(item, (*path, key))
    elif isinstance(value, str) and is_secret(path, value):
        yield value


def secrets_of(config: Config) -> Iterator[str]:
    """The secrets in every section of the config, and in variables whose names suggest one."""
    names = (name for name in config.__struct_fields__ if name not in ("bindings", "written", "secrets"))
    sections = {name: getattr(config, name) for name in names}
    return secrets_in(msgspec.to_builtins(sections, enc_hook=str))


def redact(value: Any, path: KeyPath = ()) -> Any:
    if isinstance(value, dict):
        return {key: redact(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [redact(item, (*path, index)) for index, item in enumerate(value)]
    if is_secret(path, value):
        return REDACTED
    return str(value) if type(value) is int and abs(value) > _LARGEST_EXACT else value


def redact_text(source: Source) -> str:
    """`source` must have parsed. Its comments stay as they are."""
    import pyjson5

    splicer = Splicer(source)
    for span in source.spans:
        is_scalar = source.text[span.start] not in "{["
        if is_scalar and is_secret(span.path, pyjson5.decode(source.text[span.start : span.end])):
            splicer.replace(span, REDACTED)
    return splicer.result()


def restore(edited: Any, stored: Any, path: KeyPath = ()) -> Any:
    """`edited`, with each value that `redact` changed taken from the same place in `stored`."""
    if isinstance(edited, dict):
        known = stored if isinstance(stored, dict) else {}
        return {key: restore(item, known.get(key), (*path, key)) for key, item in edited.items()}
    if isinstance(edited, list):
        items = stored if isinstance(stored, list) else []
        return [
            restore(item, _counterpart(item, index, len(edited), items), (*path, index))
            for index, item in enumerate(edited)
        ]
    if stored is not None and isinstance(edited, str) and edited == redact(stored, path):
        return stored
    if isinstance(edited, str) and REDACTED in edited:
        raise UserError(
            f"{format_path(path)} is redacted, and no secret is stored in that place. Give its value."
        )
    return edited


def _counterpart(item: Any, index: int, length: int, stored: list[Any]) -> Any:
    """The stored item that `item` is an edit of.

    Positions count only if the length is unchanged, or one agent could be given another's secret.
    """
    if isinstance(item, dict) and "id" in item:
        return next((old for old in stored if isinstance(old, dict) and old.get("id") == item["id"]), None)
    return stored[index] if length == len(stored) else None

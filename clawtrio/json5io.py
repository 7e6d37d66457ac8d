"""Reading JSON5, which people write: the config, the jobs file, and a skill's metadata.

pyjson5 brings in the C++ library, which then holds 1.5 MiB for the life of the process. Nearly all files
use only comments, bare keys, single quotes and trailing commas, and those are rewritten as JSON. pyjson5
reads whatever is not JSON after that, and explains every fault.
"""

import re
from contextlib import suppress
from typing import Any

from clawtrio import jsonio

COMMENT = r"//[^\n\r\u2028\u2029]*+|(?>/\*.*?\*/)"
_GAP = rf"(?:\s++|{COMMENT})*"
_PART = re.compile(
    rf"""
    "(?:[^"\\]++|\\.)*+"                             # A string stays,
    | [\[{{]{_GAP},                                  # as does a comma that follows no value.
    | '(?P<quoted>[^'"\\]*)'
    | (?<![\w$])(?P<key>[A-Za-z_$][\w$]*)(?=\s*:)
    | (?P<blank>{COMMENT}|,(?={_GAP}[\]}}]))
    | ["'/].*                                        # The rest is for pyjson5.
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Json5Error(ValueError):
    """The message is pyjson5's, and holds none of the values."""


def loads(text: str, max_nesting: int = 32) -> Any:
    # jsonio would repair a lone surrogate, which is a fault here.
    if jsonio.well_formed_json(text) == text:
        with suppress(ValueError):
            value = jsonio.decode(_PART.sub(_as_json, text), Any)
            if _is_shallower(value, max_nesting):
                return value

    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=max_nesting)
    except pyjson5.Json5DecoderException as error:
        # The exception carries all that was parsed so far, secrets included.
        message = str(error.message)
    raise Json5Error(message)


def _as_json(part: re.Match[str]) -> str:
    if part.lastgroup is None:
        return part[0]
    return " " if part.lastgroup == "blank" else f'"{part[part.lastgroup]}"'


def _is_shallower(value: object, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return limit > 1 and all(_is_shallower(item, limit - 1) for item in items)

"""JSON as it goes to and comes from a model server."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]


class Wire(msgspec.Struct, frozen=True, gc=False):
    """Part of a streamed event. One is made for every few letters of a reply, and none holds a cycle."""


def encode(value: Json) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half of a surrogate pair, which servers refuse even when escaped.
        return json.dumps(value, ensure_ascii=False, default=msgspec.json.decode).encode(errors="replace")

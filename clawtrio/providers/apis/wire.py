"""What the JSON shapes of all model APIs share."""

from typing import Any

import msgspec

Json = dict[str, Any]


class Wire(msgspec.Struct, frozen=True, gc=False):
    """Part of a streamed event. One is made for every few letters of a reply, and none holds a cycle."""

"""One result of a doctor check."""

from typing import Literal

import msgspec

Level = Literal["error", "warning", "note"]


class Finding(msgspec.Struct, frozen=True):
    # An error stops something from working, or leaves the machine open to strangers.
    level: Level
    area: str
    # The cause, then how to fix it.
    message: str

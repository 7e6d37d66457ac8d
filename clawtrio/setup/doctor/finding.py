"""One result of a doctor check."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True):
    # An error stops something from working, or leaves the machine open to strangers.
    level: Literal["error", "warning", "note"]
    area: str
    # The cause, then how to fix it.
    message: str

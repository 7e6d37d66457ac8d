"""What a command's handler is given and gives back."""

from typing import Any

import msgspec

from clawtrio.runtime.turn.prepare import Preparation


class Call(msgspec.Struct, frozen=True):
    session: Preparation
    argument: str


class Done(msgspec.Struct, frozen=True):
    text: str
    # Fields of the session's entry, stored in the transaction that queues the text.
    changes: dict[str, Any] = {}
    # For `clawtrio why`, as the text may not tell it.
    failure: str | None = None

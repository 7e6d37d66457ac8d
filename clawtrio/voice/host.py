"""The gateway's handle on the voice extra, whose code is imported on first use."""

from functools import cached_property
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from clawtrio.voice.engine import Engine


class HostVoice:
    def __init__(self, nursery: trio.Nursery) -> None:
        """`nursery` is for the child and the downloads, which outlast the message that starts them."""
        self._nursery = nursery

    @cached_property
    def engine(self) -> "Engine":
        from clawtrio.voice.engine import Engine

        return Engine(self._nursery)

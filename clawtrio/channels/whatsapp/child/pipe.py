"""The child's end of its pipes."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from clawtrio.channels.whatsapp import frames
from clawtrio.jsonio import decoder, encode


class Pipe:
    """Frames to and from the gateway, on the original stdin and stdout."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Both halves of neonize print to stdout.
        self._writing = threading.Lock()
        self._decode: Callable[[bytes], frames.ToChild] = decoder(frames.ToChild)

    def receive(self) -> frames.ToChild | None:
        """None once the gateway has gone."""
        line = sys.stdin.buffer.readline(frames.MAX_FRAME_BYTES)
        return self._decode(line) if line.endswith(b"\n") else None

    def send(self, frame: frames.FromChild) -> None:
        line = encode(frame) + b"\n"
        with self._writing, suppress(BrokenPipeError):
            self._output.write(line)
            self._output.flush()

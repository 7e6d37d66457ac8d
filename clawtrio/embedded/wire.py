"""What the gateway and the child say to each other: one order in, reports out, a JSON line each."""

import msgspec


class Check(msgspec.Struct, frozen=True, tag=True):
    """Whether a checkpoint can be converted, judged without its weights."""

    folder: str


class Convert(msgspec.Struct, frozen=True, tag=True):
    folder: str
    target: str


class Serve(msgspec.Struct, frozen=True, tag=True):
    model: str
    socket: str
    # Made up for this one child.
    key: str
    context_window: int
    threads: int | None


Task = Check | Convert | Serve


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    fraction: float = 0
    # The work is finished, or the server is listening.
    done: bool = False
    error: str | None = None

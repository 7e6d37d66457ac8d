"""The `process` tool: the background commands that the same person started in this session."""

import re
from typing import Annotated, Literal

import trio
from msgspec import Meta

from clawtrio.person import Seat
from clawtrio.tools.exec.elevated import elevation_refusal
from clawtrio.tools.exec.jobs import SHOWN_CHARS, Job, Jobs
from clawtrio.tools.tool import Arguments, Context, ToolError

_POLL_SECONDS = 2
_INPUT_SECONDS = 10
_KEYS = {
    "enter": "\r",
    "return": "\r",
    "tab": "\t",
    "space": " ",
    "esc": "\x1b",
    "escape": "\x1b",
    "bspace": "\x7f",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "delete": "\x1b[3~",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
}
_CONTROL = re.compile(r"(?:c-|ctrl[-+]|\^)([a-z\[\\\]])")


class ProcessArguments(Arguments, frozen=True):
    action: Literal["list", "poll", "log", "write", "send-keys", "submit", "paste", "kill", "clear", "remove"]
    session_id: str = ""
    data: str = ""
    keys: Annotated[tuple[str, ...], Meta(description="Such as Enter, Up, C-c")] = ()
    eof: bool = False
    offset: Annotated[int, Meta(ge=0)] | None = None
    limit: Annotated[int, Meta(ge=1)] = 200
    text: str = ""
    literal: str = ""
    hex: tuple[Annotated[str, Meta(pattern="^(0x)?[0-9a-fA-F]{1,2}$")], ...] = ()
    bracketed: bool = True


async def manage(jobs: Jobs, context: Context, arguments: ProcessArguments) -> str:
    in_session = jobs.of_session(context.caller.session_key)
    own = [job for job in in_session if _is_own(context.caller.seat, job.caller.seat)]
    listing = (
        "\n".join(f"{job.id} [{job.status}] {job.command[:120]}" for job in own) or "No background commands."
    )
    if arguments.action == "list":
        return listing
    job = next((job for job in own if job.id == arguments.session_id.strip()), None)
    if job is None:
        raise ToolError(f"sessionId must name a background command of this conversation.\n{listing}")
    match arguments.action:
        case "poll":
            return await _poll(job)
        case "log":
            return _log(job, arguments.offset, arguments.limit)
        case "kill" | "remove" | "clear":
            if arguments.action == "clear" and not job.ended.is_set():
                raise ToolError("It is still running. Use kill or remove.")
            await job.stop()
            if arguments.action != "kill":
                jobs.forget(job)
            return f"[{job.status}]"
        case _:
            return await _send(context, job, _input(arguments, job.pty), arguments.eof)


def _is_own(seat: Seat, started_by: Seat) -> bool:
    """Several people share a group's session, and may share the main one. Owners count as one."""
    if seat.is_owner or started_by.is_owner:
        return seat.role == started_by.role
    who = [
        (each.role, each.home, each.person.home if each.person else each.asker) for each in (seat, started_by)
    ]
    return who[0] == who[1]


async def _poll(job: Job) -> str:
    if not job.has_unread_output:
        job.polled = True
        try:
            with trio.move_on_after(_POLL_SECONDS):
                await job.ended.wait()
        finally:
            job.polled = False
    return f"{job.take_unread_output().rstrip() or '(no new output)'}\n[{job.status}]"


def _log(job: Job, offset: int | None, limit: int) -> str:
    lines = job.output.splitlines()
    first = max(len(lines) - limit, 0) if offset is None else offset
    text = "\n".join(lines[first : first + limit])
    if len(text) > SHOWN_CHARS:
        text = f"{text[:SHOWN_CHARS]}\n[cut: ask for fewer lines]"
    return f"{text}\n[from offset {first} of {len(lines)} lines; {job.status}]"


def _input(arguments: ProcessArguments, pty: bool) -> bytes:
    text = arguments.data or arguments.text or arguments.literal
    if arguments.action == "paste" and arguments.bracketed and pty:
        text = f"\x1b[200~{text}\x1b[201~"
    keys = "".join(map(_key, arguments.keys)) + ("\r" if arguments.action == "submit" else "")
    # Only a terminal turns the Enter key into a line break.
    text += keys if pty else keys.replace("\r", "\n")
    return text.encode() + bytes(int(byte, 16) for byte in arguments.hex)


def _key(name: str) -> str:
    if control := _CONTROL.fullmatch(name.lower()):
        return chr(ord(control[1]) & 0x1F)
    return _KEYS.get(name.lower(), name)


async def _send(context: Context, job: Job, data: bytes, eof: bool) -> str:
    # Typing into a shell on the host is running commands there, which nobody has approved.
    if job.elevated and (refusal := elevation_refusal(context.config, context.caller)):
        raise ToolError(f"That command is elevated, so it takes no input from this turn. {refusal}")
    if job.process is None or job.ended.is_set():
        raise ToolError(f"The command has ended: {job.status}.")
    with trio.move_on_after(_INPUT_SECONDS):
        if data:
            await job.process.send(data)
        if eof:
            await job.process.close_input()
        return f"Sent {len(data)} bytes."
    raise ToolError("The command is not reading its input. It may have taken a part.")

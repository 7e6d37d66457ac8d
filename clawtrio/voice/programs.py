"""Runs a transcriber, a speech synthesiser or ffmpeg: with no shell, and none of the gateway's secrets."""

import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from clawtrio.config.variables import required
from clawtrio.errors import UserError
from clawtrio.tools.host import harmless_environment

log = logging.getLogger(__name__)

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
_LOGGED_BYTES = 400
_REAP_SECONDS = 5


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    folder = Path(await trio.to_thread.run_sync(tempfile.mkdtemp, None, "clawtrio-voice-"))
    try:
        yield folder
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(shutil.rmtree, folder, True)


def command_line(command: str, args: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Fills each `{{Name}}`. A value stays within its one argument."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise UserError(f"Its args hold {found[0]}. The known names are: {', '.join(values)}.")
        return values[found[1]]

    return [required(command), *(re.sub(r"\{\{\s*(\w+)\s*\}\}", value, required(arg)) for arg in args)]


async def run(argv: Sequence[str], folder: Path, stdin: bytes = b"") -> bytes:
    """Returns what it printed. The caller bounds the time; a cancel ends its whole process group."""
    name = Path(argv[0]).name
    try:
        child = await trio.lowlevel.open_process(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=harmless_environment(),
            start_new_session=True,
        )
    except OSError as error:
        raise UserError(
            f"Cannot start {name}: {error.strerror}. Install it, or give its full path."
        ) from None
    assert child.stdin and child.stdout and child.stderr
    output, stderr_tail = bytearray(), bytearray()

    async def feed(pipe: trio.abc.SendStream) -> None:
        with suppress(trio.BrokenResourceError):
            await pipe.send_all(stdin)
        await pipe.aclose()

    async def read_stderr(pipe: trio.abc.ReceiveStream) -> None:
        async for piece in pipe:
            stderr_tail[:] = (stderr_tail + piece)[-_LOGGED_BYTES:]

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(feed, child.stdin)
            nursery.start_soon(read_stderr, child.stderr)
            async for piece in child.stdout:
                output += piece
                if len(output) > MAX_OUTPUT_BYTES:
                    nursery.cancel_scope.cancel()
        if len(output) > MAX_OUTPUT_BYTES:
            raise UserError(f"{name} printed more than {MAX_OUTPUT_BYTES >> 20} MB.")
        status = await child.wait()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        with trio.move_on_after(_REAP_SECONDS) as reaping:
            reaping.shield = True
            for pipe in (child.stdin, child.stdout, child.stderr):
                await pipe.aclose()
            await child.wait()
    if status:
        log.warning("%s ended with status %d: %r", name, status, stderr_tail.decode(errors="replace").strip())
        raise UserError(f"{name} ended with status {status}. The gateway's log has its error output.")
    return bytes(output)


async def read_output(path: Path) -> bytes:
    async with await trio.open_file(path, "rb") as file:
        content = await file.read(MAX_OUTPUT_BYTES + 1)
    if len(content) > MAX_OUTPUT_BYTES:
        raise UserError(f"The command wrote more than {MAX_OUTPUT_BYTES >> 20} MB.")
    return content

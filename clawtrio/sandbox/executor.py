"""The Executor of a sandboxed session.

Files are read and written by shell scripts inside the container, so a path or link can name only what the
container sees. The scripts need nothing that BusyBox or Debian's slim image lacks.
"""

import contextlib
import errno
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import trio

from clawtrio.ports import Process
from clawtrio.sandbox.container import NotRunning, in_shell
from clawtrio.sandbox.pool import Pool
from clawtrio.sandbox.settings import SHARED_MOUNT, Plan

FILE_SECONDS = 60
# Linux's limit on one argument.
MAX_COMMAND_BYTES = 128 * 1024 - 1
_MESSAGE_BYTES = 8192

_REGULAR = """
[ -d "$1" ] && { echo "Is a directory"; exit 1; }
[ -e "$1" ] && [ ! -f "$1" ] && { echo "not a regular file"; exit 1; }
"""
_READ = f"""{_REGULAR}
[ -r "$1" ] || {{ head -c 1 "$1"; exit 1; }}
[ "$3" = 1 ] && exec head -c "$2" "$1"
tail -c "+$3" "$1" 2>/dev/null | head -c "$2"
"""
# The size is checked because a connection that breaks looks like the end of the content.
_WRITE = f"""{_REGULAR}
set -e
target=$1
if [ -L "$1" ]; then target=$(readlink -f "$1") || {{ echo "No such file or directory"; exit 1; }}; fi
folder=${{target%/*}}/
[ -d "$folder" ] || mkdir -p "$folder"
scratch=$folder.$3.tmp
trap 'rm -f "$scratch"' EXIT
: > "$scratch"
[ ! -e "$target" ] || chmod "$(stat -c %a "$target")" "$scratch"
cat > "$scratch"
[ "$(stat -c %s "$scratch")" = "$2" ]
sync "$scratch"
mv -f "$scratch" "$target"
"""
_REMOVE = '[ -d "$1" ] && [ ! -L "$1" ] && { echo "Is a directory"; exit 1; }; exec rm "$1"'

_ERRORS = {os.strerror(number): number for number in errno.errorcode} | {
    "not a regular file": errno.EINVAL,
    "nonexistent directory": errno.ENOENT,
}


class ContainerExecutor:
    """Reads and writes files, and runs commands, in the container that `plan` describes."""

    def __init__(self, pool: Pool, plan: Callable[[], Plan]) -> None:
        self._pool = pool
        self._plan = plan

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        return await self._file_script(_READ, path, str(max_bytes), str(offset + 1), max_bytes=max_bytes)

    async def write(self, path: str, content: bytes) -> None:
        await self._file_script(_WRITE, path, str(len(content)), os.urandom(6).hex(), content=content)

    async def remove(self, path: str) -> None:
        await self._file_script(_REMOVE, path)

    def spawn(
        self, command: str, *, cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AbstractAsyncContextManager[Process]:
        return self._run(in_shell(command), cwd, env, pty)

    async def share(self, host_path: Path) -> str:
        return f"{SHARED_MOUNT}/{await self._pool.share(self._plan(), host_path)}"

    @contextlib.asynccontextmanager
    async def _run(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AsyncIterator[Process]:
        for text in (*argv, cwd, *env, *env.values()):
            if "\0" in text:
                raise OSError(errno.EINVAL, "a path, command or variable cannot hold a NUL character")
            if len(text.encode(errors="replace")) > MAX_COMMAND_BYTES:
                raise OSError(errno.E2BIG, "a command can have 128 KiB at most; write it to a file")
        async with contextlib.AsyncExitStack() as stack:

            async def start() -> Process:
                container = await self._pool.container(self._plan())
                return await stack.enter_async_context(container.run(argv, cwd=cwd, env=env, pty=pty))

            try:
                process = await start()
            except NotRunning:
                process = await start()
            yield process

    @contextlib.asynccontextmanager
    async def _script(self, script: str, path: str, *arguments: str) -> AsyncIterator[Process]:
        if not path.startswith("/"):
            raise OSError(errno.EINVAL, "the path is not absolute", path)
        argv = ["/bin/sh", "-c", script, "sh", path, *arguments]
        async with self._run(argv, "/", {"LC_ALL": "C"}) as process:
            with trio.move_on_after(FILE_SECONDS) as scope:
                yield process
        if scope.cancelled_caught:
            raise OSError(errno.ETIMEDOUT, f"the sandbox gave no answer within {FILE_SECONDS} seconds", path)

    async def _file_script(
        self, script: str, path: str, *arguments: str, content: bytes | None = None, max_bytes: int = 0
    ) -> bytes:
        output = bytearray()
        async with self._script(script, path, *arguments) as process:
            if content is not None:
                await _feed(process, content)
            while data := await process.receive_some():
                output += data[: max(max_bytes, _MESSAGE_BYTES) - len(output)]
            status = await process.wait()
        if status:
            raise _failure(output[-_MESSAGE_BYTES:].decode(errors="replace").strip(), status, path)
        return bytes(output[:max_bytes])


async def _feed(process: Process, content: bytes) -> None:
    # A script that fails early stops reading; its output says why.
    with contextlib.suppress(BrokenPipeError):
        await process.send(content)
        await process.close_input()


def _failure(said: str, status: int, path: str) -> OSError:
    reason = said.partition("\n")[0].rpartition(": ")[2]
    if number := _ERRORS.get(reason):
        return OSError(number, reason, path)
    return OSError(errno.EIO, said[-500:] or f"it failed in the sandbox with status {status}", path)

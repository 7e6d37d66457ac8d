"""A shell command on this machine that outlives neither its block nor the gateway.

The command leads a Unix session of its own. Beside it, a watcher sleeps on a pipe that only the
gateway holds open. However the gateway dies, the pipe closes and the watcher kills that session.
"""

import errno
import fcntl
import os
import signal
import struct
import subprocess
import termios
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path

import trio
from trio.lowlevel import FdStream, open_process

SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
_ROWS, _COLUMNS = 30, 120
_REAP_SECONDS = 5

# The command reports to the watcher itself, so at no moment does it run unwatched.
_LAUNCH = 'echo $$ >&2; exec "$@" 2>&1'
# A session's leader gets a controlling terminal by opening one.
_LAUNCH_ON_TERMINAL = f'exec <>"$0"; {_LAUNCH}'
# bash takes the terminal on its input if it leads a session, so here it is only a child of the leader.
_LAUNCH_BESIDE_TERMINAL = 'echo $$ >&2; "$@" <&1 2>&1; exit $?'
# Programs such as `timeout` move to another process group, but stay in the session.
_WATCH = """
trap '' HUP INT TERM
read -r leader || exit
while read -r _; do :; done
kill -s KILL -- "-$leader"
for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    set -- ${line##*) }
    [ "$4" = "$leader" ] && kill -s KILL -- "-$3"
done
"""


class HostProcess:
    """One command on the gateway's machine, as a `ports.Process`."""

    def __init__(self, child: trio.Process, stdin: FdStream, output: FdStream, on_terminal: bool) -> None:
        self._child = child
        self._stdin = stdin
        self._output = output
        self._on_terminal = on_terminal

    async def receive_some(self) -> bytes:
        try:
            return await self._output.receive_some()
        except trio.BrokenResourceError:
            # A terminal reports its end as an error.
            return b""

    async def send(self, data: bytes) -> None:
        try:
            await self._stdin.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise BrokenPipeError(errno.EPIPE, "The command no longer takes input") from None

    async def close_input(self) -> None:
        if self._on_terminal:
            await self.send(b"\x04")
        else:
            await self._stdin.aclose()

    async def wait(self) -> int:
        status = await self._child.wait()
        return status if status >= 0 else 128 - status


@asynccontextmanager
async def run_on_host(
    command: str,
    cwd: str,
    env: Mapping[str, str],
    pty: bool,
    *,
    pass_fds: Sequence[int] = (),
    takes_terminal: bool = True,
) -> AsyncIterator[HostProcess]:
    """Without `takes_terminal`, the terminal is left for a session that the command starts."""
    async with AsyncExitStack() as cleanup:
        with ExitStack() as childs_ends:
            watched, lifeline = os.pipe()
            childs_ends.callback(os.close, watched)
            cleanup.callback(os.close, lifeline)
            if pty:
                our_input, their_input = os.openpty()
                our_output, their_output = os.dup(our_input), os.dup(their_input)
            else:
                (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
            childs_ends.callback(os.close, their_input)
            childs_ends.callback(os.close, their_output)
            stdin, output = FdStream(our_input), FdStream(our_output)
            cleanup.callback(stdin.close)
            cleanup.callback(output.close)
            launch = [_LAUNCH, "sh"]
            if pty:
                fcntl.ioctl(our_input, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
                launch = [_LAUNCH_ON_TERMINAL, os.ttyname(their_input)]
                if not takes_terminal:
                    launch = [_LAUNCH_BESIDE_TERMINAL, "sh"]
                env = {"TERM": "xterm-256color", **env}

            watcher = await open_process(
                ["/bin/sh", "-c", _WATCH],
                stdin=watched,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )
            cleanup.push_async_callback(_reap, watcher)
            child = await open_process(
                ["/bin/sh", "-c", *launch, SHELL, "-c", "--", command],
                stdin=subprocess.DEVNULL if pty and not takes_terminal else their_input,
                stdout=their_output,
                stderr=lifeline,
                cwd=cwd,
                env=env,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            cleanup.push_async_callback(_end_session, child)
        yield HostProcess(child, stdin, output, pty)


async def _end_session(leader: trio.Process) -> None:
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(_kill_session, leader.pid)
    await _reap(leader)


def _kill_session(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        for pid in (int(entry.name) for entry in entries if entry.name.isdigit()):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == leader:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)


async def _reap(process: trio.Process) -> None:
    with suppress(PermissionError), trio.move_on_after(_REAP_SECONDS, shield=True):
        process.kill()
        await process.wait()

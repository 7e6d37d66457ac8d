"""A running container, and the commands in it.

Its main process, the keeper, reads from a connection that the gateway holds. However the gateway ends,
that connection closes, the keeper exits and the kernel ends every process in the container.

Each command is marked with its own value of the resident-set limit, which Linux does not enforce. Every
descendant inherits it, whatever its session, parent or environment, and none can raise it. When a
command ends, the keeper kills each marked process that does not carry the mark of a command still running.
"""

import contextlib
import errno
import os
from collections.abc import AsyncIterator, Mapping, Sequence

import trio

from clawtrio.errors import UserError
from clawtrio.sandbox.engine import Engine, Stdio, ignore_missing

# The keeper uses only shell built-ins, so it works in a container that has run out of pids.
# Processes are stopped before any is killed, so that none can fork out of its reach.
KEEPER = """
trap '' HUP INT TERM
while read -r newest running; do
  found=; more=1
  while [ "$more" ]; do
    more=
    for process in /proc/[0-9]*; do
      mark=
      while read -r _ name _ _ hard _; do
        [ "$name" = resident ] && mark=$hard && break
      done < "$process/limits"
      [ "$mark" -le "$newest" ] || continue
      case " $running " in *" $mark "*) continue; esac
      case " $found " in *" ${process#/proc/} "*) continue; esac
      kill -STOP "${process#/proc/}"
      found="$found ${process#/proc/}"; more=1
    done
  done
  [ "$found" ] && kill -KILL $found
  echo done
done 2>/dev/null
"""

# The launcher waits for a line, so that nothing runs for a caller who gave up while Docker was starting it.
_LAUNCH = """
exec 2>&1
ulimit -m "$1" || exit
cd -- "$2" 2>/dev/null || { echo nowhere; exit; }
echo ready
read -r _ || exit
shift 2
exec "$@"
"""

_FIRST_MARK_KIB = 1 << 31
_SWEEP_SECONDS = 10
_UNREAD_BYTES = 1 << 20


class NotRunning(UserError):
    """The container was stopped or removed from outside, and the command did not start."""


class Container:
    """A running container, with the connection to its keeper."""

    def __init__(self, engine: Engine, container_id: str, keeper: Stdio) -> None:
        self.id = container_id
        self.closed = False
        self._engine = engine
        self._keeper = keeper
        self._keeper_lock = trio.Lock()
        self._newest = _FIRST_MARK_KIB
        self._running: set[int] = set()

    @classmethod
    async def start(cls, engine: Engine, container_id: str) -> "Container":
        # An engine may be set up to share the host's processes, and the keeper kills by pid.
        made = await engine.call(lambda api: api.inspect_container(container_id))
        if (mode := made["HostConfig"].get("PidMode") or "private") != "private":
            raise UserError(
                f"This engine gives containers the pid namespace '{mode}', so they would see other "
                'processes. For Podman, set pidns = "private" in containers.conf.'
            )
        await engine.call(lambda api: api.start(container_id))
        keeper = await engine.attach(f"/containers/{container_id}/attach?stream=1&stdin=1&stdout=1", None)
        container = cls(engine, container_id, keeper)
        await container._sweep()
        if container.closed:
            raise UserError(
                "The sandbox's container stopped as soon as it started. Its image needs /bin/sh, "
                "and sandbox.docker.memory, pidsLimit and seccompProfile must let a shell run."
            )
        return container

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def close(self) -> None:
        """Close the keeper's connection. The container then stops by itself."""
        self.closed = True
        self._keeper.close()

    @contextlib.asynccontextmanager
    async def run(
        self, argv: Sequence[str], *, cwd: str = "/", env: Mapping[str, str], pty: bool = False
    ) -> AsyncIterator["ContainerProcess"]:
        self._newest += 1
        mark = self._newest
        self._running.add(mark)
        stdio = None
        try:
            launch = ["/bin/sh", "-c", _LAUNCH, "sh", str(mark), cwd, *argv]
            exec_id, stdio = await self._exec(launch, env, pty)
            with self._engine.timeout():
                await self._wait_until_ready(stdio, cwd, pty)
            yield ContainerProcess(self._engine, exec_id, stdio, pty)
        finally:
            self._running.discard(mark)
            if stdio:
                stdio.close()
                await self._sweep()

    async def _exec(self, argv: list[str], env: Mapping[str, str], pty: bool) -> tuple[str, Stdio]:
        if self.closed:
            raise NotRunning("The sandbox's container was stopped. Try again.")
        with ignore_missing():
            created = await self._engine.call(
                lambda api: api.exec_create(self.id, argv, stdin=True, tty=pty, environment=dict(env))
            )
            exec_id = created["Id"]
            start = {"Detach": False, "Tty": pty}
            return exec_id, await self._engine.attach(f"/exec/{exec_id}/start", start, tty=pty)
        self.close()
        raise NotRunning("The sandbox's container keeps stopping. `docker events` may show why.")

    async def _wait_until_ready(self, stdio: Stdio, cwd: str, pty: bool) -> None:
        said = (await stdio.line()).decode(errors="replace").strip()
        if said == "nowhere":
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), cwd)
        if said != "ready":
            await self._sweep()
            failure = NotRunning if self.closed else UserError
            raise failure(f"The sandbox could not start the command: {said or 'its container stopped'}")
        await stdio.send(b"\n")
        if pty:
            await stdio.line()  # The terminal's echo.

    async def _sweep(self) -> None:
        """Have the keeper kill what ended commands left running. If it cannot, the container is killed."""
        with trio.CancelScope(shield=True):
            async with self._keeper_lock:
                if self.closed:
                    return
                marks = " ".join(str(kib * 1024) for kib in (self._newest, *self._running))
                with trio.move_on_after(_SWEEP_SECONDS), contextlib.suppress(BrokenPipeError):
                    await self._keeper.send(f"{marks}\n".encode())
                    if await self._keeper.line() == b"done\n":
                        return
                with contextlib.suppress(UserError):
                    await self._engine.call(lambda api: api.kill(self.id), _SWEEP_SECONDS)
                self.close()


class ContainerProcess:
    """One command in a container, as a `ports.Process`."""

    def __init__(self, engine: Engine, exec_id: str, stdio: Stdio, pty: bool) -> None:
        self._engine = engine
        self._id = exec_id
        self._stdio = stdio
        self._pty = pty
        self._unread = bytearray()
        self._reading = self._ended = False
        self._changed = trio.lowlevel.ParkingLot()

    async def receive_some(self) -> bytes:
        await trio.lowlevel.checkpoint()
        while not (self._unread or self._ended):
            await self._read()
        data = bytes(self._unread)
        self._unread.clear()
        self._changed.unpark_all()
        return data

    async def _read(self) -> None:
        """Read ahead, or wait for the task that does: `wait` and `receive_some` may run together."""
        if self._reading or len(self._unread) >= _UNREAD_BYTES:
            await self._changed.park()
            return
        self._reading = True
        try:
            data = await self._stdio.receive_some()
            self._unread += data
            self._ended = not data
        finally:
            self._reading = False
            self._changed.unpark_all()

    async def send(self, data: bytes) -> None:
        # Docker neither takes nor refuses input for a command that has ended.
        sent = False
        async with trio.open_nursery() as nursery:

            async def give_up_at_the_end() -> None:
                await self._read_to_end()
                nursery.cancel_scope.cancel()

            nursery.start_soon(give_up_at_the_end)
            with contextlib.suppress(BrokenPipeError):
                await self._stdio.send(data)
                sent = True
            nursery.cancel_scope.cancel()
        if not sent:
            raise BrokenPipeError("the command no longer reads its input")

    async def _read_to_end(self) -> None:
        while not self._ended:
            await self._read()

    async def close_input(self) -> None:
        if not self._pty:
            await self._stdio.close_input()
            return
        # Docker would take a terminal's closed input as the end of its output too.
        with contextlib.suppress(BrokenPipeError):
            await self._stdio.send(b"\x04")

    async def wait(self) -> int:
        # Docker tells of a command's end only by closing its output.
        await self._read_to_end()
        with self._engine.timeout(), ignore_missing():
            while (state := await self._engine.call(lambda api: api.exec_inspect(self._id)))["Running"]:  # noqa: ASYNC110
                await trio.sleep(0.05)
            return int(state["ExitCode"])
        return 137  # Its container was removed.


def in_shell(command: str) -> list[str]:
    return [
        "/bin/sh",
        "-c",
        '[ -x /bin/bash ] && exec /bin/bash -c "$1"; exec /bin/sh -c "$1"',
        "sh",
        command,
    ]

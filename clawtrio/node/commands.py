"""The commands that a node offers."""

import logging
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.config import Config
from clawtrio.config.node_commands import APPROVALS_GET, APPROVALS_SET
from clawtrio.config.paths import expand_home
from clawtrio.errors import UserError
from clawtrio.gateway.nodes.wire import SetApprovalsParams, SystemRunParams, SystemRunResult
from clawtrio.node.gate import permitted
from clawtrio.protocol import MAX_FRAME_BYTES, decode
from clawtrio.tools.exec.approvals_file import ApprovalsFile
from clawtrio.tools.exec.shell import TIMEOUT_SECONDS, ExecArguments, checked_command
from clawtrio.tools.host import HostExecutor, harmless_environment

log = logging.getLogger(__name__)

COMMANDS = ("system.run", "system.which", APPROVALS_GET, APPROVALS_SET)
MAX_OUTPUT_BYTES = 200_000
# How long output may still arrive after the shell has ended, from something that it left running.
DRAIN_SECONDS = 1


class _Which(msgspec.Struct, frozen=True):
    bins: Annotated[tuple[str, ...], msgspec.Meta(max_length=256)]


class CommandRunner:
    """Runs the commands that a gateway sends to this node."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._approvals = ApprovalsFile(config.paths.state_dir / "exec-approvals.json")

    async def run(self, command: str, params: str) -> object:
        """Raises UserError, ToolError, OSError or DecodeError."""
        if command == "system.run":
            return await self._run_command(decode(params, SystemRunParams))
        if command == "system.which":
            return {"bins": await trio.to_thread.run_sync(_which, decode(params, _Which).bins)}
        if command == APPROVALS_GET:
            return await self._approvals.read()
        if command == APPROVALS_SET:
            change = decode(params, SetApprovalsParams)
            return await self._approvals.write(change.file, change.base_hash)
        raise UserError("command not supported")

    async def _run_command(self, run: SystemRunParams) -> SystemRunResult:
        home = self._config.paths.home
        cwd = str(Path(home, expand_home((run.cwd or "").strip(), home)))
        asked = run.raw_command or shlex.join(run.command)
        env = checked_command(ExecArguments(command=asked, env=dict(run.env or {})), cwd).env
        if "\0" in cwd or not await trio.Path(cwd).is_dir():
            raise UserError(f"The node has no folder {cwd!r}. Give another, or none for its home.")
        text = await permitted(self._config, self._approvals, run, cwd)
        seconds = run.timeout_ms / 1000 if run.timeout_ms else TIMEOUT_SECONDS
        tail, exit_code = _Tail(), None
        async with HostExecutor().spawn(text, cwd=cwd, env=env) as process, trio.open_nursery() as nursery:

            async def collect() -> None:
                while piece := await process.receive_some():
                    tail.add(piece)

            nursery.start_soon(collect)
            await process.close_input()
            with trio.move_on_after(seconds):
                exit_code = await process.wait()
            nursery.cancel_scope.deadline = trio.current_time() + (0 if exit_code is None else DRAIN_SECONDS)
        # The command itself is not logged, since it may hold a secret.
        log.info("Ran a command for agent %r: exit code %s", run.agent_id or "main", exit_code)
        return SystemRunResult(
            exit_code=exit_code, timed_out=exit_code is None, success=exit_code == 0, stdout=tail.text()
        )


class _Tail:
    """The end of a command's output, which is where a long job reports its outcome."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._total = 0

    def add(self, piece: bytes) -> None:
        self._total += len(piece)
        self._kept += piece
        del self._kept[:-MAX_OUTPUT_BYTES]

    def text(self) -> str:
        kept = self._kept
        # The output travels as JSON within JSON, where one control character takes seven bytes.
        while _size_on_the_wire(text := kept.decode(errors="replace")) > MAX_FRAME_BYTES - 4096:
            kept = kept[len(kept) // 4 :]
        lost = self._total - len(kept)
        return f"[the first {lost:,} bytes are left out]\n{text}" if lost else text


def _size_on_the_wire(text: str) -> int:
    return len(jsonio.dumps(jsonio.dumps(text).decode()))


def _which(names: tuple[str, ...]) -> dict[str, str]:
    search_path = harmless_environment()["PATH"]
    plain = (name.strip() for name in names if "/" not in name and "\0" not in name)
    return {name: found for name in plain if (found := shutil.which(name, path=search_path))}

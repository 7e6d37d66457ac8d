"""The `exec` tool, and the owner of the commands that it leaves running."""

import math
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Annotated, Any

import msgspec
import trio
from msgspec import Meta

from clawtrio.config.schema.tools import Exec
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.approvals_file import Ask, Security
from clawtrio.tools.exec.gate import (
    Command,
    Host,
    Target,
    choose_target,
    exec_settings,
    permit,
    without_confinement,
)
from clawtrio.tools.exec.jobs import Job, Jobs, Spawn
from clawtrio.tools.exec.process import ProcessArguments, manage
from clawtrio.tools.files import resolve_path
from clawtrio.tools.host import harmless_environment, host_workplace
from clawtrio.tools.schema import schema_without
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError
from clawtrio.tools.toolbox import policy_of

TIMEOUT_SECONDS = 1800
YIELD_MS = 10_000
MAX_YIELD_MS = 120_000
KEEP_MS = 30 * 60_000
# Linux takes 128 KiB in one argument.
MAX_COMMAND_BYTES = 120_000
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class ExecArguments(Arguments, frozen=True):
    command: str
    workdir: str = ""
    env: dict[str, str | int | float] = {}  # noqa: RUF012
    timeout: Annotated[float, Meta(ge=0, le=1e9, description="Seconds")] = 0
    yield_ms: Annotated[int, Meta(ge=0)] | None = None
    background: bool = False
    pty: bool = False
    elevated: Annotated[bool, Meta(description="Leave the sandbox, if permitted")] | None = None
    host: Host | None = None
    security: Security | None = None
    ask: Ask | None = None
    node: str | None = None


class NodeCommand(msgspec.Struct, frozen=True, kw_only=True):
    """A command to run on a node. It is not yet permitted: whether to ask a person depends on the node."""

    node: str | None
    command: Command
    target: Target
    timeout_seconds: float


class Shell:
    """Provides the `exec` and `process` tools, and owns the commands that they start."""

    def __init__(
        self,
        approvals: Approvals,
        skill_env: Callable[[Context], Awaitable[Mapping[str, str]]] | None = None,
    ) -> None:
        self._approvals = approvals
        self._skill_env = skill_env
        # Set when the first node connects.
        self.run_on_node: Callable[[Context, NodeCommand], Awaitable[object]] | None = None
        self._jobs = Jobs()
        self._bubblewrap_works = False
        # The parameters left out of the schemas still work, for skills that name them.
        self.tools: tuple[Tool[Any], ...] = (
            Tool(
                "exec",
                "Run a shell command in the workspace. After yieldMs (10000) it goes on in the background. "
                "For a server use background, not & or nohup.",
                ExecArguments,
                self._exec,
                schema=schema_without(ExecArguments, "host", "security", "ask", "node"),
            ),
            Tool(
                "process",
                "Manage background commands of exec. poll: new output; log: lines; "
                "write: send data; submit: send data and Enter.",
                ProcessArguments,
                partial(manage, self._jobs),
                schema=schema_without(ProcessArguments, "text", "literal", "hex", "bracketed"),
            ),
        )

    async def run(self) -> None:
        """Commands run only while this does, and end when it is cancelled."""
        await self._jobs.run()

    def end_session(self, session_key: str) -> int:
        """Kill the session's commands, without a notice, and say how many there were."""
        running = [job for job in self._jobs.of_session(session_key) if not job.ended.is_set()]
        for job in running:
            job.kill()
        return len(running)

    async def _exec(self, context: Context, arguments: ExecArguments) -> object:
        settings = exec_settings(context)
        target = choose_target(context, settings, arguments.elevated)
        if arguments.host not in (None, target.host):
            raise ToolError(f"Commands of this session run on the {target.host}. Leave out `host`.")
        timeout = arguments.timeout or settings.timeout_sec or TIMEOUT_SECONDS
        if target.host == "node":
            if self.run_on_node is None:
                raise ToolError(
                    'tools.exec.host is "node", but no node is connected. '
                    "The owner can start one with 'clawtrio node run'."
                )
            command = checked_command(arguments, arguments.workdir or None)
            remote = NodeCommand(node=arguments.node, command=command, target=target, timeout_seconds=timeout)
            return await self.run_on_node(context, remote)

        if target.confined and (problem := await self._confinement_problem(context)):
            target = without_confinement(context, problem)
        is_kept_in = context.place.sandboxed or not context.caller.seat.is_owner
        leaves = is_kept_in and target.host == "gateway" and not target.confined
        there = context
        if leaves:
            place = host_workplace(context.config, context.caller, unconfined=True)
            there = msgspec.structs.replace(context, place=place)
        cwd = resolve_path(there, arguments.workdir.strip() or ".")
        command = checked_command(arguments, cwd)
        env = {**(await self._skill_env(there) if self._skill_env else {}), **command.env}
        first = ":".join(settings.path_prepend or ())
        search_path = f"{first}:{env.get('PATH') or harmless_environment()['PATH']}"
        text = (await permit(context, self._approvals, settings, target, command, search_path)).text
        if first:
            # Only the shell knows the PATH of a container.
            text = f'export PATH={shlex.quote(first)}:"$PATH"; {text}'
        keep_for = (settings.cleanup_ms or KEEP_MS) / 1000
        job = Job(
            context,
            command.text,
            timeout=timeout,
            keep_for=keep_for,
            elevated=leaves,
            pty=arguments.pty,
        )
        spawn = partial(there.place.executor.spawn, text, cwd=cwd, env=env, pty=arguments.pty)
        return await self._run_in_foreground(
            context, job, spawn, _yield_seconds(context, settings, arguments), settings
        )

    async def _confinement_problem(self, context: Context) -> str | None:
        from clawtrio.tools import confine
        from clawtrio.tools.private_paths import PrivatePaths

        # A failure is not remembered, so that installing bubblewrap needs no restart.
        if not self._bubblewrap_works and (problem := await confine.system_problem()):
            return problem
        self._bubblewrap_works = True
        caller = context.caller
        return await trio.to_thread.run_sync(
            lambda: confine.folder_problem(PrivatePaths(context.config, caller.agent_id, caller.seat))
        )

    async def _run_in_foreground(
        self, context: Context, job: Job, spawn: Spawn, yield_seconds: float | None, settings: Exec
    ) -> str:
        await self._jobs.start(job, spawn)
        try:
            await job.started.wait()
            if yield_seconds is None:
                await job.close_input()
            async with trio.open_nursery() as nursery:
                if context.show_output:
                    nursery.start_soon(job.follow, context.show_output)
                with trio.move_on_after(math.inf if yield_seconds is None else yield_seconds):
                    await job.ended.wait()
                nursery.cancel_scope.cancel()
        except BaseException:
            await job.stop()
            self._jobs.forget(job)
            raise
        output = job.take_unread_output().rstrip()
        if not job.ended.is_set():
            job.notifies = settings.notify_on_exit is not False
            return f"{output}\n[Still running as sessionId {job.id}. Use the process tool.]".lstrip("\n")
        self._jobs.forget(job)
        if job.failure:
            raise job.failure
        if job.exit_code != 0:
            raise ToolError(f"{output}\n[{job.status}]".lstrip("\n"))
        return output


def checked_command(arguments: ExecArguments, cwd: str | None) -> Command:
    env = {name: str(value) for name, value in arguments.env.items()}
    if not arguments.command.strip():
        raise ToolError("The command is empty.")
    if len(arguments.command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES} bytes. Write it to a file and run that.")
    if any("\0" in text for text in (arguments.command, *env.values())):
        raise ToolError("A command and its env cannot hold a NUL character.")
    if not all(map(_VARIABLE.fullmatch, env)):
        raise ToolError("The names in env may hold only letters, digits and _.")
    return Command(text=arguments.command, cwd=cwd, env=env, security=arguments.security, ask=arguments.ask)


def _yield_seconds(context: Context, settings: Exec, arguments: ExecArguments) -> float | None:
    """Seconds until the command moves to the background. Never, if the model could not follow it there."""
    if not policy_of(context).verdict("process").allowed:
        return None
    if arguments.background:
        return 0
    wait_ms = next(ms for ms in (arguments.yield_ms, settings.background_ms, YIELD_MS) if ms is not None)
    return min(max(wait_ms, 10), MAX_YIELD_MS) / 1000

"""The `nodes` tool. It has no pairing actions: only a person may let a node in."""

import shlex
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from clawtrio.gateway.nodes.captures import PICTURE_PARAMS, save_capture
from clawtrio.gateway.nodes.exec import may_use_nodes
from clawtrio.gateway.nodes.invoker import TIMEOUT_SECONDS, Invoker
from clawtrio.gateway.nodes.registry import NodeRegistry
from clawtrio.gateway.nodes.selection import choose
from clawtrio.tools.exec import shell
from clawtrio.tools.exec.gate import choose_target, exec_settings
from clawtrio.tools.schema import schema_without
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError
from clawtrio.tools.toolbox import policy_of

_COMMANDS = {
    "notify": "system.notify",
    "camera_list": "camera.list",
    "camera_snap": "camera.snap",
    "camera_clip": "camera.clip",
    "screen_record": "screen.record",
    "location_get": "location.get",
}
_CAPTURES = ("camera_snap", "camera_clip", "screen_record")

RunCommand = Callable[[Context, shell.NodeCommand], Awaitable[str]]


class NodesArguments(Arguments, frozen=True):
    action: Literal[
        "status",
        "describe",
        "run",
        "notify",
        "camera_list",
        "camera_snap",
        "camera_clip",
        "screen_record",
        "location_get",
    ]
    node: str | None = None
    command: str | list[str] = ""
    cwd: str = ""
    body: str = ""
    facing: Literal["front", "back"] = "back"
    # These work without being in the schema, for skills that name them.
    title: str = ""
    env: list[str] = []  # noqa: RUF012
    command_timeout_ms: Annotated[int, Meta(ge=0, le=10**12)] = 0
    duration_ms: Annotated[int, Meta(ge=1, le=60_000)] = 3000
    device_id: str | None = None


def nodes_tool(registry: NodeRegistry, invoker: Invoker, run_command: RunCommand) -> Tool[NodesArguments]:
    schema = schema_without(NodesArguments, "title", "env", "commandTimeoutMs", "durationMs", "deviceId")
    schema["properties"]["command"] = {"type": "string"}
    description = "Use the owner's other machines and phones. run: a shell command; notify: show body."
    return Tool(
        "nodes",
        description,
        NodesArguments,
        partial(_run_action, registry, invoker, run_command),
        may_use_nodes,
        schema=schema,
    )


async def _run_action(
    registry: NodeRegistry,
    invoker: Invoker,
    run_command: RunCommand,
    context: Context,
    arguments: NodesArguments,
) -> object:
    action = arguments.action
    if action == "status":
        return [
            {"node": node.label, "platform": node.platform, "connected": node.connected, "caps": node.caps}
            for node in await registry.all()
        ]
    if action == "describe":
        return choose(await registry.all(), arguments.node)
    if action == "run":
        return await run_command(context, _node_command(context, arguments))
    _, connection = await registry.resolve(arguments.node, _COMMANDS[action])
    seconds = TIMEOUT_SECONDS + arguments.duration_ms / 1000
    payload = await invoker.invoke(connection, _COMMANDS[action], _params(arguments), seconds)
    return await save_capture(context, payload) if action in _CAPTURES else payload or "Done."


def _node_command(context: Context, arguments: NodesArguments) -> shell.NodeCommand:
    if not (verdict := policy_of(context).verdict("exec")).allowed:
        raise ToolError(f"Running a command needs the tool exec, which is {verdict.reason}.")
    settings = exec_settings(context)
    # A node is outside the sandbox and confines nothing, so only an owner needs no elevation.
    is_kept_in = context.place.sandboxed or not context.caller.seat.is_owner
    try:
        target = choose_target(context, settings, True if is_kept_in else None)
    except ToolError as error:
        reason = str(error).removesuffix(" Without `elevated` it runs sandboxed.")
        raise ToolError(f"A node is outside the sandbox. {reason}") from None
    if not all("=" in pair for pair in arguments.env):
        raise ToolError("Each entry of env is NAME=value.")
    given = shell.ExecArguments(
        command=arguments.command if isinstance(arguments.command, str) else shlex.join(arguments.command),
        env={name: value for name, _, value in (pair.partition("=") for pair in arguments.env)},
    )
    return shell.NodeCommand(
        node=arguments.node,
        command=shell.checked_command(given, arguments.cwd.strip() or None),
        target=replace(target, host="node"),
        timeout_seconds=arguments.command_timeout_ms / 1000 or settings.timeout_sec or shell.TIMEOUT_SECONDS,
    )


def _params(arguments: NodesArguments) -> dict[str, Any]:
    camera = {
        "facing": arguments.facing,
        **({"deviceId": arguments.device_id} if arguments.device_id else {}),
    }
    video = {"durationMs": arguments.duration_ms, "format": "mp4"}
    match arguments.action:
        case "notify":
            if not (arguments.title + arguments.body).strip():
                raise ToolError("Give the notification's text in body.")
            return {"title": arguments.title, "body": arguments.body}
        case "camera_snap":
            return {**camera, **PICTURE_PARAMS, "format": "jpg"}
        case "camera_clip":
            return {**camera, **video}
        case "screen_record":
            return video
    return {}

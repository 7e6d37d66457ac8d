"""An agent's command on a node. It must pass the gateway's exec rules, and then the node's own."""

from msgspec.structs import replace

from clawtrio.gateway.nodes.commands import ALLOWLIST_CAP, NEEDS_APPROVAL, shell_argv
from clawtrio.gateway.nodes.invoker import MAX_SECONDS, Invoker, read_as
from clawtrio.gateway.nodes.registry import NodeRegistry
from clawtrio.gateway.nodes.selection import choose
from clawtrio.gateway.nodes.wire import SystemRunParams, SystemRunResult
from clawtrio.protocol import ApiError
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.gate import exec_settings, permit, strictness
from clawtrio.tools.exec.shell import NodeCommand
from clawtrio.tools.sharing import may_use
from clawtrio.tools.tool import Context, ToolError

# Extra time for the node to kill a command that has timed out, and report that.
GRACE_SECONDS = 10


def may_use_nodes(context: Context) -> bool:
    return may_use(context.caller.seat.role, context.config.gateway.nodes.shared_with)


async def run_on_node(
    registry: NodeRegistry, invoker: Invoker, approvals: Approvals, context: Context, request: NodeCommand
) -> str:
    if not may_use_nodes(context):
        raise ToolError(
            "Commands here run on a node, which the owner has not shared (gateway.nodes.sharedWith)."
        )
    settings = replace(exec_settings(context), host="node")
    caller, command = context.caller, request.command
    security, ask = strictness(
        settings, await approvals.file.rules_for(caller.agent_id), request.target, command
    )
    node, connection = await registry.resolve(settings.node or request.node, "system.run")
    if settings.node and request.node and choose(await registry.all(), request.node).node_id != node.node_id:
        raise ToolError(f"Commands of this session run on the node {node.label}. Leave out `node`.")
    seconds = min(request.timeout_seconds, MAX_SECONDS - GRACE_SECONDS)
    run = SystemRunParams(
        command=shell_argv(connection.declared.client.platform, command.text),
        raw_command=command.text,
        cwd=command.cwd,
        env=dict(command.env) or None,
        timeout_ms=max(1, round(seconds * 1000)),
        agent_id=caller.agent_id,
    )

    async def send(run: SystemRunParams) -> str:
        # The node may have reconnected while a person was deciding.
        _, current = await registry.resolve(node.node_id, "system.run")
        async with context.conversations.waiting(caller):
            answer = await invoker.invoke(current, "system.run", run, seconds + GRACE_SECONDS)
        return _output(read_as(answer, SystemRunResult), seconds)

    # Try without approval if that is allowed. Only the node can check its allowlist, and only some nodes do.
    if ask != "always" and (security == "full" or (security == "allowlist" and ALLOWLIST_CAP in node.caps)):
        try:
            return await send(run if security == "full" else replace(run, security="allowlist"))
        except ApiError as error:
            if str(error) != NEEDS_APPROVAL:
                raise
    if ask == "off" and security != "deny":
        raise ToolError(f'On the node {node.label} this needs approval, and `ask` is "off".')
    target, needing_approval = replace(request.target, node=node.label), replace(command, ask="always")
    granted = await permit(context, approvals, settings, target, needing_approval, "")
    decision = "allow-always" if granted.decision == "allow-always" else "allow-once"
    return await send(replace(run, approved=True, approval_decision=decision))


def _output(result: SystemRunResult, seconds: float) -> str:
    output = "\n".join(part.rstrip() for part in (result.stdout, result.stderr, result.error) if part)
    if result.timed_out or result.exit_code != 0:
        ending = f"exit code {result.exit_code}" if result.exit_code is not None else "it did not finish"
        ending = f"killed after {seconds:g} s" if result.timed_out else ending
        raise ToolError(f"{output}\n[{ending}]".lstrip("\n"))
    return output

"""Listing, naming and invoking nodes, and the methods that nodes call."""

from contextlib import nullcontext
from typing import Any

import msgspec
import trio
from msgspec.structs import asdict

from clawtrio.clock import now_ms
from clawtrio.config import Config, agent_ids
from clawtrio.config.node_commands import APPROVALS_GET, APPROVALS_SET
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.auth.scopes import ADMIN
from clawtrio.gateway.methods.node_events import handle_event
from clawtrio.gateway.nodes.invoker import TIMEOUT_SECONDS
from clawtrio.gateway.nodes.selection import NodeInfo
from clawtrio.gateway.nodes.wire import InvokeResult
from clawtrio.person import Role
from clawtrio.protocol import ApiError, Milliseconds, Name, Ok, Params, Shape, decode
from clawtrio.tools.skills.survey import survey


class NodeParams(Params, frozen=True, kw_only=True):
    node_id: Name


class InvokeParams(NodeParams, frozen=True, kw_only=True):
    command: Name
    idempotency_key: Name
    params: Any = None
    timeout_ms: Milliseconds | None = None


class NodeName(NodeParams, frozen=True, kw_only=True):
    display_name: Name


class NodeEventParams(Params, frozen=True, kw_only=True):
    event: Name
    payload: Any = None
    payload_json: str | None = msgspec.field(default=None, name="payloadJSON")


class NodeList(Shape, frozen=True, kw_only=True):
    ts: int
    nodes: list[NodeInfo]


class PairedNodes(Shape, frozen=True, kw_only=True):
    # Always empty: a node waits to be paired as a device, in `device.pair.list`.
    pending: tuple[()]
    paired: list[NodeInfo]


class DescribedNode(NodeInfo, frozen=True, kw_only=True):
    ts: int


class InvokeResponse(Ok, frozen=True, kw_only=True):
    node_id: str
    command: str
    payload: Any
    payload_json: str = msgspec.field(name="payloadJSON")


class ResultAccepted(Ok, frozen=True, kw_only=True):
    ignored: bool = False


class SkillBins(Shape, frozen=True, kw_only=True):
    bins: list[str]


async def node_list(call: ApiCall, params: Params) -> NodeList:
    return NodeList(ts=now_ms(), nodes=await call.api.nodes.registry.all())


async def node_describe(call: ApiCall, params: NodeParams) -> DescribedNode:
    for node in await call.api.nodes.registry.all():
        if node.node_id == params.node_id.strip():
            return DescribedNode(**asdict(node), ts=now_ms())
    raise ApiError("unknown nodeId. 'clawtrio nodes' lists them.")


async def node_pair_list(call: ApiCall, params: Params) -> PairedNodes:
    """`node.list` in the shape that Clawdbot's `nodes list` and `nodes pending` ask for."""
    return PairedNodes(pending=(), paired=await call.api.nodes.registry.all())


async def node_rename(call: ApiCall, params: NodeName) -> NodeName:
    if not (name := params.display_name.strip()):
        raise ApiError("displayName is blank. Give a name.")
    if all(node.node_id != params.node_id for node in await call.api.nodes.registry.all()):
        raise ApiError("unknown nodeId. 'clawtrio nodes' lists them.")
    await call.api.nodes.names.rename(params.node_id, name)
    return NodeName(node_id=params.node_id, display_name=name)


async def node_invoke(call: ApiCall, params: InvokeParams) -> InvokeResponse:
    nodes, command = call.api.nodes, params.command.strip()
    # A node's approval rules need admin, since whoever can rewrite them can run any command there.
    if command in (APPROVALS_GET, APPROVALS_SET) and ADMIN not in call.connection.effective_scopes:
        raise ApiError(f"missing scope: {ADMIN}")
    node = nodes.registry.connection(params.node_id)
    nodes.invoker.check(node, command)

    async def invoke() -> object:
        given = params.params
        if command == "system.run":
            given = nodes.run_approvals.apply(call.connection, node, given)
        seconds = params.timeout_ms / 1000 if params.timeout_ms else TIMEOUT_SECONDS
        return await nodes.invoker.invoke(node, command, given, seconds, params.idempotency_key)

    key = call.connection.device_id, node.device_id, command, params.idempotency_key
    # A call is cancelled when a CLI client disconnects, as after Ctrl-C. Others may retry for its result.
    with call.while_connected() if call.connection.declared.client.mode == "cli" else nullcontext():
        encoded = await nodes.idempotency.once(key, invoke)
    return InvokeResponse(
        ok=True,
        node_id=params.node_id,
        command=command,
        payload=msgspec.Raw(encoded),
        payload_json=encoded.decode(),
    )


async def node_invoke_result(call: ApiCall, params: InvokeResult) -> ResultAccepted:
    if params.node_id != call.connection.device_id:
        raise ApiError("nodeId mismatch")
    return ResultAccepted(ok=True, ignored=not call.api.nodes.invoker.deliver(call.connection, params))


async def node_event(call: ApiCall, params: NodeEventParams) -> Ok:
    try:
        payload = decode(params.payload_json, object) if params.payload_json else params.payload
    except msgspec.DecodeError as error:
        raise ApiError(f"invalid node.event params: payloadJSON: {error}") from None
    await handle_event(call, params.event, payload)
    return Ok(ok=True)


async def skills_bins(call: ApiCall, params: Params) -> SkillBins:
    household = call.gateway.snapshots.current.household
    holder_roles = {agent: household.holder_role(agent) for agent in agent_ids(call.config)}
    return SkillBins(bins=await trio.to_thread.run_sync(_skill_programs, call.config, holder_roles))


def _skill_programs(config: Config, holder_roles: dict[str, Role]) -> list[str]:
    surveys = (survey(config, agent, role) for agent, role in holder_roles.items())
    needs = [each.skill.front.needs for found in surveys for each in found.verdicts]
    return sorted({name for each in needs for name in (*each.bins, *each.any_bins)})

"""`exec.approval.*`, the questions that `/approve` answers too, and `exec.approvals.*`, the rules."""

import uuid
from typing import Annotated

import msgspec

from clawtrio.gateway.api import Call
from clawtrio.gateway.nodes.commands import APPROVALS_GET, APPROVALS_SET
from clawtrio.gateway.nodes.invoker import read_as
from clawtrio.gateway.nodes.wire import SetApprovals
from clawtrio.protocol import ApiError, Name, Ok, Params, Shape
from clawtrio.tools.exec.approvals import TIMEOUT_SECONDS, Approval, Decision, Request
from clawtrio.tools.exec.approvals_file import Snapshot
from clawtrio.tools.exec.gate import MAX_QUESTION_CHARS

MAX_WAIT_MS = 3600_000
_Short = Annotated[str, msgspec.Meta(max_length=4096)]


class AskApproval(Params, frozen=True, kw_only=True):
    command: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_QUESTION_CHARS)]
    # It is typed after `/approve`, and shown in chats.
    id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")] | None = None
    cwd: _Short | None = None
    host: _Short | None = None
    security: _Short | None = None
    ask: _Short | None = None
    agent_id: _Short | None = None
    resolved_path: _Short | None = None
    session_key: _Short | None = None
    timeout_ms: Annotated[int, msgspec.Meta(ge=1, le=MAX_WAIT_MS)] = TIMEOUT_SECONDS * 1000


class ResolveApproval(Params, frozen=True, kw_only=True):
    id: Name
    decision: Decision


class OfNode(Params, frozen=True, kw_only=True):
    node_id: Name


class SetNodeApprovals(SetApprovals, frozen=True, kw_only=True):
    node_id: Name


class Decided(Shape, frozen=True, kw_only=True):
    id: str
    decision: Decision | None
    created_at_ms: int
    expires_at_ms: int


async def exec_approval_request(call: Call, params: AskApproval) -> Decided:
    request = Request(**{name: getattr(params, name) for name in Request.__struct_fields__})
    opened: list[Approval] = []

    async def note(approval: Approval) -> None:
        opened.append(approval)

    with call.while_connected():
        decision = await call.gateway.approvals.ask(
            request, params.timeout_ms / 1000, approval_id=params.id or str(uuid.uuid4()), announce=note
        )
    if decision is not None and decision != "deny":
        call.api.nodes.grants.record(call.peer, request, decision)
    (asked,) = opened
    return Decided(
        id=asked.id, decision=decision, created_at_ms=asked.created_at_ms, expires_at_ms=asked.expires_at_ms
    )


async def exec_approval_resolve(call: Call, params: ResolveApproval) -> Ok:
    client = call.peer.connect.client
    if not call.gateway.approvals.resolve(params.id, params.decision, client.display_name or client.id):
        raise ApiError("unknown approval id")
    return Ok(ok=True)


async def exec_approvals_get(call: Call, params: Params) -> Snapshot:
    return await call.gateway.approvals.file.read()


async def exec_approvals_set(call: Call, params: SetApprovals) -> Snapshot:
    return await call.gateway.approvals.file.write(params.file, params.base_hash)


async def exec_approvals_node_get(call: Call, params: OfNode) -> Snapshot:
    return await _relay(call, params.node_id, APPROVALS_GET, {})


async def exec_approvals_node_set(call: Call, params: SetNodeApprovals) -> Snapshot:
    changed = SetApprovals(file=params.file, base_hash=params.base_hash)
    return await _relay(call, params.node_id, APPROVALS_SET, changed)


async def _relay(call: Call, node_id: str, command: str, params: object) -> Snapshot:
    node = call.api.nodes.registry.connection(node_id)
    return read_as(await call.api.nodes.invoker.invoke(node, command, params), Snapshot)

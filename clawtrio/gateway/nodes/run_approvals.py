"""Approvals of the `system.run` commands that API clients send to nodes."""

import shlex
from collections import deque
from typing import Literal

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.gateway.connections.connection import ClientConnection
from clawtrio.gateway.nodes.commands import shell_argv
from clawtrio.gateway.nodes.wire import SystemRunParams
from clawtrio.protocol import ApiError
from clawtrio.tools.exec.approvals import MAX_PENDING, Request

VALID_SECONDS = 120


class _Approval(msgspec.Struct, frozen=True):
    device_id: str | None
    request: Request
    decision: Literal["allow-once", "allow-always"]
    expires_at: float


class RunApprovals:
    """The recent approvals that have not been used yet.

    A node trusts `approved: true`, so a client's own claim is removed. The field is set only for a
    decision that the gateway recorded, for the same device and the same command.
    """

    def __init__(self) -> None:
        self._approvals: deque[_Approval] = deque(maxlen=MAX_PENDING)

    def record(
        self, requester: ClientConnection, request: Request, decision: Literal["allow-once", "allow-always"]
    ) -> None:
        if request.host == "node":
            self._approvals.append(
                _Approval(requester.device_id, request, decision, trio.current_time() + VALID_SECONDS)
            )

    def apply(self, requester: ClientConnection, node: ClientConnection, params: object) -> SystemRunParams:
        """A client's `system.run` params, marked approved if an approval matches. That uses it up."""
        if isinstance(params, dict):
            params = {**params, "approved": None, "approvalDecision": None}
        try:
            run = msgspec.convert(params, SystemRunParams)
        except msgspec.ValidationError as error:
            raise ApiError(f"invalid system.run params: {error}") from None
        # The two must agree: Clawdbot's node checks `rawCommand` against its allowlist, but runs `command`.
        if run.raw_command and run.command != shell_argv(node.declared.client.platform, run.raw_command):
            raise ApiError("invalid system.run params: command must hand exactly rawCommand to the shell")
        for approval in self._approvals:
            is_valid = approval.device_id == requester.device_id and approval.expires_at > trio.current_time()
            if is_valid and _describes(approval.request, run):
                self._approvals.remove(approval)
                return replace(run, approved=True, approval_decision=approval.decision)
        return run


def _describes(request: Request, run: SystemRunParams) -> bool:
    variables = [f"{name}={shlex.quote(value)}" for name, value in (run.env or {}).items()]
    # Unquoted words match too, since Clawdbot's CLI asks for approval in that form.
    texts = [run.raw_command] if run.raw_command else [shlex.join(run.command), " ".join(run.command)]
    shown = (" ".join([*variables, text]) for text in texts)
    return request.command in shown and (request.cwd, request.agent_id) == (run.cwd, run.agent_id)

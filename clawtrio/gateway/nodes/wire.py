"""The messages between a gateway and a node."""

from typing import Annotated, Any, Literal

import msgspec

from clawtrio.protocol import Milliseconds, Name, Params, Shape


class InvokeRequest(Shape, frozen=True, kw_only=True):
    """The payload of `node.invoke.request`."""

    id: str
    node_id: str
    command: str
    params_json: str | None = msgspec.field(default=None, name="paramsJSON")
    timeout_ms: Milliseconds | None = None
    idempotency_key: str | None = None


class NodeError(Shape, frozen=True, kw_only=True):
    code: str | None = None
    message: str | None = None


class InvokeResult(Params, frozen=True, kw_only=True, omit_defaults=True):
    """The params of `node.invoke.result`."""

    id: Name
    node_id: Name
    ok: bool
    payload: Any = None
    payload_json: str | None = msgspec.field(default=None, name="payloadJSON")
    error: NodeError | None = None


class SystemRunParams(Shape, frozen=True, kw_only=True):
    """The params of `system.run`."""

    command: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    # The shell text, where `command` only hands it to a shell.
    raw_command: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    timeout_ms: Milliseconds | None = None
    needs_screen_recording: bool | None = None
    agent_id: str | None = None
    session_key: str | None = None
    run_id: str | None = None
    # This can only tighten the node's own rules.
    security: Literal["allowlist"] | None = None
    approved: bool | None = None
    approval_decision: Literal["allow-once", "allow-always"] | None = None


class SystemRunResult(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The result of `system.run`."""

    exit_code: int | None = None
    timed_out: bool = False
    success: bool = False
    stdout: str = ""
    stderr: str = ""
    error: str | None = None


class SetApprovalsParams(Params, frozen=True, kw_only=True, omit_defaults=True):
    file: dict[str, Any]
    base_hash: str | None = None

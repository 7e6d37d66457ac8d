"""The params of `connect`, the first request on every WebSocket."""

from typing import Annotated

import msgspec

from clawtrio.gateway.auth.scopes import ADMIN
from clawtrio.protocol import Milliseconds, Name, Params

DASHBOARD = "clawtrio-dashboard"

Names = Annotated[tuple[Name, ...], msgspec.Meta(max_length=256)]


class ClientInfo(Params, frozen=True, kw_only=True):
    id: Name
    version: Name
    platform: Name
    mode: Name
    display_name: Name | None = None
    instance_id: Name | None = None
    device_family: Name | None = None
    model_identifier: Name | None = None


class ConnectAuth(Params, frozen=True, kw_only=True):
    token: str | None = None
    password: str | None = None

    def __repr__(self) -> str:
        return "Auth(<hidden>)"


class DeviceProof(Params, frozen=True, kw_only=True):
    """A device's public key, and its signature of this `connect` request."""

    id: Name
    public_key: Name
    signature: Name
    signed_at: Milliseconds
    nonce: Name | None = None


class ConnectParams(Params, frozen=True, kw_only=True):
    min_protocol: int
    max_protocol: int
    client: ClientInfo
    role: Name = "operator"
    scopes: Names = ()
    auth: ConnectAuth = ConnectAuth()
    device: DeviceProof | None = None
    caps: Names = ()
    commands: Names = ()
    permissions: dict[str, bool] = {}  # noqa: RUF012
    path_env: str | None = None
    locale: str | None = None
    user_agent: str | None = None

    @property
    def device_id(self) -> str | None:
        """The hash of a device's key. A browser has none and picks its id, so that gets a prefix."""
        if self.device:
            return self.device.id
        is_browser = self.client.id == DASHBOARD and self.role == "operator" and self.client.instance_id
        return f"browser-{self.client.instance_id}" if is_browser else None

    @property
    def granted_scopes(self) -> tuple[str, ...]:
        return (self.scopes or (ADMIN,)) if self.role == "operator" else ()

"""The API's own state, and the one place that builds it. It is imported when the first connection arrives."""

import contextlib
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.gateway.auth.devices import Devices
from clawtrio.gateway.auth.handshake import Authenticator
from clawtrio.gateway.auth.member import Member
from clawtrio.gateway.auth.rate_limit import AuthRateLimiter
from clawtrio.gateway.auth.secret import Secret
from clawtrio.gateway.auth.sign_in_codes import SignInCodes
from clawtrio.gateway.channel_logins import ChannelLogins
from clawtrio.gateway.connections.connection import ClientConnection, Connections
from clawtrio.gateway.connections.presence import Presence
from clawtrio.gateway.connections.relay import RunRelay
from clawtrio.gateway.health import gateway_health
from clawtrio.gateway.params import resolve_key
from clawtrio.gateway.parts import Gateway
from clawtrio.messages import Rights
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.session_key import SessionKey

if TYPE_CHECKING:
    from clawtrio.gateway.nodes.service import Nodes
    from clawtrio.gateway.setup_dialogue import SetupDialogues


class Api:
    """What connections, methods and routes share. Only they are given it; its members get what they use."""

    def __init__(
        self,
        gateway: Gateway,
        nursery: trio.Nursery,
        *,
        hosts: list[str],
        port: int,
        secret: Secret,
        sign_in_codes: SignInCodes,
    ) -> None:
        self.gateway = gateway
        # For tasks that outlive a request. It ends when the listener does.
        self.nursery = nursery
        self.hosts = hosts
        self.port = port
        self.secret = secret
        self.sign_in_codes = sign_in_codes
        self.connections = Connections(gateway.snapshots)
        broadcast = self.connections.broadcast
        self.rate_limiter = AuthRateLimiter()
        self.devices = Devices(gateway.config.paths.state_dir, broadcast)
        self.authenticator = Authenticator(
            gateway.snapshots, secret, self.devices, sign_in_codes, self.rate_limiter
        )
        self.channel_logins = ChannelLogins(nursery)
        self.relay = RunRelay(gateway.events, self.connections, nursery)
        self.presence = Presence(self.connections, self.relay, partial(gateway_health, gateway), nursery)
        gateway.approvals.on_requested.append(partial(broadcast, "exec.approval.requested"))
        gateway.approvals.on_requested.append(lambda asked: self.relay.changed(asked.request.session_key))
        gateway.approvals.on_resolved.append(partial(broadcast, "exec.approval.resolved"))
        gateway.automation.listeners.append(broadcast)

    async def remove_device(self, device_id: str) -> None:
        await self.devices.remove(device_id)
        self.nursery.start_soon(self.connections.sign_out, device_id)

    async def sign_out_members(self, member_ids: Collection[str]) -> int:
        """End their links, used or not. Returns how many browsers were signed in."""
        self.sign_in_codes.withdraw(member_ids)
        browsers = [
            key for key, each in (await self.devices.paired()).items() if each.member_id in member_ids
        ]
        for device_id in browsers:
            await self.remove_device(device_id)
        return len(browsers)

    @cached_property
    def setup(self) -> "SetupDialogues":
        from clawtrio.gateway.setup_dialogue import SetupDialogues

        return SetupDialogues(self.gateway, self.nursery)

    @cached_property
    def nodes(self) -> "Nodes":
        """Imported on first use, since most gateways have no node."""
        from clawtrio.gateway.nodes.service import Nodes

        return Nodes(
            snapshots=self.gateway.snapshots,
            events=self.gateway.events,
            approvals=self.gateway.approvals,
            shell=self.gateway.shell,
            offer_tool=self.gateway.node_tools.append,
            connections=self.connections,
            devices=self.devices,
            nursery=self.nursery,
        )


class ApiCall(msgspec.Struct, frozen=True):
    """One WebSocket request, as its handler sees it. The handler runs on if the client disconnects."""

    api: Api
    connection: ClientConnection
    id: str

    @property
    def gateway(self) -> Gateway:
        return self.api.gateway

    @property
    def snapshot(self) -> Snapshot:
        return self.gateway.snapshot

    @property
    def config(self) -> Config:
        return self.gateway.config

    @property
    def member(self) -> Member | None:
        """Whose own link signed this client in. None for the owner's clients, which may see everything."""
        return self.connection.member_in(self.snapshot.household)

    @property
    def rights(self) -> Rights:
        """For the work and the jobs that this client adds."""
        return member.rights if (member := self.member) else Rights(trusted=True)

    def session_key(self, text: str, agent_id: str | None = None) -> SessionKey:
        """The stored form of a key that the client gave. To a member, `main` is their own chat."""
        if not (member := self.member):
            return resolve_key(self.config, text, agent_id)
        given = SessionKey.parse(text.strip())
        agent_id = member.agent_id(agent_id or given.agent_id)
        key = SessionKey.parse(member.sessions(agent_id)[0]) if given.name == "main" else None
        if not member.owns(key := key or resolve_key(self.config, text, agent_id)):
            raise UserError("This link opens only your own chats.")
        return key

    def own_session(self, agent_id: str | None = None) -> SessionKey:
        """The client's main chat. Where someone else holds the agent, the owner's is not the main session."""
        main = self.session_key("main", agent_id)
        if self.member:
            return main
        return SessionKey.parse(self.snapshot.household.owners_session(main.agent_id))

    def reply_early(self, payload: object) -> None:
        """Send a response ahead of the handler's own, under the same id."""
        self.connection.respond(self.id, payload)

    @contextlib.contextmanager
    def while_connected(self) -> Iterator[None]:
        """Wrap a long wait: if the client disconnects, the wait and the handler end."""
        with trio.CancelScope() as scope, self.connection.on_close(scope.cancel):
            yield
        if scope.cancelled_caught:
            raise UserError("The client has disconnected.")

"""Every node that is connected or paired."""

from msgspec.structs import replace

from clawtrio.gateway.auth.devices import Device, Devices
from clawtrio.gateway.connections.connection import ClientConnection, Connections
from clawtrio.gateway.nodes.commands import command_refusal
from clawtrio.gateway.nodes.names import NodeNames
from clawtrio.gateway.nodes.selection import NodeInfo, choose
from clawtrio.protocol import ApiError
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.tools.tool import ToolError


class NodeRegistry:
    """Lists nodes and finds their connections. It keeps no list: a node is a device with the role `node`."""

    def __init__(
        self, snapshots: Snapshots, connections: Connections, devices: Devices, names: NodeNames
    ) -> None:
        self._snapshots = snapshots
        self._connections = connections
        self._devices = devices
        self._names = names

    async def all(self) -> list[NodeInfo]:
        """The connected ones first."""
        names = await self._names.by_id()
        nodes = {
            key: _paired(key, device)
            for key, device in (await self._devices.paired()).items()
            if (token := device.tokens.get("node")) and not token.revoked_at_ms
        }
        nodes |= {key: _connected(key, connection) for key, connection in self._by_id().items()}
        for key in nodes.keys() & names.keys():
            nodes[key] = replace(nodes[key], display_name=names[key])
        return sorted(nodes.values(), key=lambda node: (not node.connected, node.label.casefold()))

    def connection(self, node_id: str) -> ClientConnection:
        """For an API method: raises ApiError."""
        if connection := self._by_id().get(node_id.strip()):
            return connection
        raise ApiError("node not connected", "UNAVAILABLE", details={"code": "NOT_CONNECTED"})

    async def resolve(self, wanted: str | None, command: str) -> tuple[NodeInfo, ClientConnection]:
        """For a tool: the node that a model means, if it is connected and may be sent `command`."""
        node = choose(await self.all(), wanted, command)
        if not (connection := self._by_id().get(node.node_id)):
            raise ToolError(f"The node {node.label} is not connected.")
        if reason := command_refusal(
            self._snapshots.current.config.gateway.nodes, connection.declared, command
        ):
            raise ToolError(f"The node {node.label} cannot be sent {command}: {reason}.")
        return node, connection

    def _by_id(self) -> dict[str, ClientConnection]:
        """Of two connections with one id, the newer counts: the older is most likely dead."""
        live = (
            connection
            for connection in self._connections
            if connection.role == "node" and not connection.closing
        )
        return {connection.device_id: connection for connection in live if connection.device_id}


def _paired(node_id: str, device: Device) -> NodeInfo:
    return NodeInfo(
        node_id=node_id,
        display_name=device.display_name,
        platform=device.platform,
        remote_ip=device.remote_ip,
        caps=(),
        commands=(),
        paired=True,
        connected=False,
    )


def _connected(node_id: str, connection: ClientConnection) -> NodeInfo:
    declared, client = connection.declared, connection.declared.client
    return NodeInfo(
        node_id=node_id,
        display_name=client.display_name,
        platform=client.platform,
        version=client.version,
        device_family=client.device_family,
        model_identifier=client.model_identifier,
        remote_ip=connection.address.ip,
        caps=tuple(sorted(declared.caps)),
        commands=tuple(sorted(declared.commands)),
        path_env=declared.path_env,
        permissions=declared.permissions or None,
        connected_at_ms=connection.connected_at,
        paired=True,
        connected=True,
    )

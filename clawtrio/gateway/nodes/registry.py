"""Every node that is connected or paired."""

from msgspec.structs import replace

from clawtrio.gateway.auth.devices import Device, Devices
from clawtrio.gateway.connections.connection import Peer, Peers
from clawtrio.gateway.nodes.commands import refusal
from clawtrio.gateway.nodes.names import NodeNames
from clawtrio.gateway.nodes.selection import Node, choose
from clawtrio.protocol import ApiError
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.tools.tool import ToolError


class NodeRegistry:
    """Lists nodes and finds their connections. It keeps no list: a node is a device with the role `node`."""

    def __init__(self, snapshots: Snapshots, peers: Peers, devices: Devices, names: NodeNames) -> None:
        self._snapshots = snapshots
        self._peers = peers
        self._devices = devices
        self._names = names

    async def all(self) -> list[Node]:
        """The connected ones first."""
        names = await self._names.by_id()
        nodes = {
            key: _paired(key, device)
            for key, device in (await self._devices.paired()).items()
            if (token := device.tokens.get("node")) and not token.revoked_at_ms
        }
        nodes |= {key: _connected(key, peer) for key, peer in self._by_id().items()}
        for key in nodes.keys() & names.keys():
            nodes[key] = replace(nodes[key], display_name=names[key])
        return sorted(nodes.values(), key=lambda node: (not node.connected, node.label.casefold()))

    def connection(self, node_id: str) -> Peer:
        """For an API method: raises ApiError."""
        if peer := self._by_id().get(node_id.strip()):
            return peer
        raise ApiError("node not connected", "UNAVAILABLE", details={"code": "NOT_CONNECTED"})

    async def resolve(self, wanted: str | None, command: str) -> tuple[Node, Peer]:
        """For a tool: the node that a model means, if it is connected and may be sent `command`."""
        node = choose(await self.all(), wanted, command)
        if not (peer := self._by_id().get(node.node_id)):
            raise ToolError(f"The node {node.label} is not connected.")
        if reason := refusal(self._snapshots.current.config.gateway.nodes, peer.connect, command):
            raise ToolError(f"The node {node.label} cannot be sent {command}: {reason}.")
        return node, peer

    def _by_id(self) -> dict[str, Peer]:
        """Of two connections with one id, the newer counts: the older is most likely dead."""
        live = (peer for peer in self._peers if peer.role == "node" and not peer.closing)
        return {peer.device_id: peer for peer in live if peer.device_id}


def _paired(node_id: str, device: Device) -> Node:
    return Node(
        node_id=node_id,
        display_name=device.display_name,
        platform=device.platform,
        remote_ip=device.remote_ip,
        caps=(),
        commands=(),
        paired=True,
        connected=False,
    )


def _connected(node_id: str, peer: Peer) -> Node:
    said, client = peer.connect, peer.connect.client
    return Node(
        node_id=node_id,
        display_name=client.display_name,
        platform=client.platform,
        version=client.version,
        device_family=client.device_family,
        model_identifier=client.model_identifier,
        remote_ip=peer.source.address,
        caps=tuple(sorted(said.caps)),
        commands=tuple(sorted(said.commands)),
        path_env=said.path_env,
        permissions=said.permissions or None,
        connected_at_ms=peer.connected_at,
        paired=True,
        connected=True,
    )

"""Every node that is connected or paired."""

from msgspec.structs import replace

from clawtrio.gateway.auth.devices import Devices
from clawtrio.gateway.nodes.names import NodeNames
from clawtrio.gateway.nodes.naming import Node
from clawtrio.gateway.peer import Peer
from clawtrio.gateway.state import Gateway
from clawtrio.protocol import ApiError


def connections(gateway: Gateway) -> dict[str, Peer]:
    """Of two with one identity, the newer counts: the older is most likely dead and not yet noticed."""
    live = (peer for peer in gateway.peers if peer.role == "node" and not peer.closing)
    return {peer.device_id: peer for peer in live if peer.device_id}


def connection(gateway: Gateway, node_id: str) -> Peer:
    if peer := connections(gateway).get(node_id.strip()):
        return peer
    raise ApiError("node not connected", "UNAVAILABLE", details={"code": "NOT_CONNECTED"})


async def roster(gateway: Gateway) -> list[Node]:
    names = await gateway.shared(NodeNames).by_id()
    nodes = {}
    for key, device in (await gateway.shared(Devices).paired()).items():
        if (token := device.tokens.get("node")) and not token.revoked_at_ms:
            nodes[key] = Node(
                node_id=key,
                display_name=device.display_name,
                platform=device.platform,
                remote_ip=device.remote_ip,
                caps=(),
                commands=(),
                paired=True,
                connected=False,
            )
    nodes |= {key: _connected(key, peer) for key, peer in connections(gateway).items()}
    for key in nodes.keys() & names.keys():
        nodes[key] = replace(nodes[key], display_name=names[key])
    return sorted(nodes.values(), key=lambda node: (not node.connected, node.label.casefold()))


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

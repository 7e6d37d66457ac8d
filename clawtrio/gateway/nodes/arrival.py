"""What a node's arrival sets up. Its tools then stay, so that prompts do not change with every Wi-Fi gap."""

import logging
from collections.abc import Mapping
from functools import partial

from clawtrio.gateway.nodes.canvas import Tickets
from clawtrio.gateway.nodes.canvas_tool import canvas_tool
from clawtrio.gateway.nodes.naming import ID_CHARS
from clawtrio.gateway.nodes.nodes_tool import nodes_tool
from clawtrio.gateway.nodes.running import run_on_node
from clawtrio.gateway.peer import Peer
from clawtrio.gateway.state import Gateway

log = logging.getLogger(__name__)


def arrive(gateway: Gateway, peer: Peer, headers: Mapping[bytes, bytes]) -> None:
    scheme = "https" if headers.get(b"x-forwarded-proto") == b"https" else "http"
    gateway.shared(Tickets).admit(peer, f"{scheme}://{headers[b'host'].decode(errors='replace')}")
    gateway.shared(_offer_nodes)
    if any(command.startswith("canvas.") for command in peer.connect.commands):
        gateway.shared(_offer_canvas)
    log.info("The node %s has connected from %s", (peer.device_id or "")[:ID_CHARS], peer.source.address)


def _offer_nodes(gateway: Gateway) -> None:
    gateway.shell.run_on_node = partial(run_on_node, gateway)
    gateway.node_tools.append(nodes_tool(gateway))


def _offer_canvas(gateway: Gateway) -> None:
    gateway.node_tools.append(canvas_tool(gateway))

"""Builds the parts that serve nodes, and offers agents their tools once a node has connected."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import trio

from clawtrio.gateway.auth.devices import Devices
from clawtrio.gateway.connections.connection import ClientConnection, Connections
from clawtrio.gateway.nodes.canvas import CanvasTokens
from clawtrio.gateway.nodes.canvas_tool import canvas_tool
from clawtrio.gateway.nodes.exec import run_on_node
from clawtrio.gateway.nodes.idempotency import IdempotencyCache
from clawtrio.gateway.nodes.invoker import Invoker
from clawtrio.gateway.nodes.names import NodeNames
from clawtrio.gateway.nodes.nodes_tool import nodes_tool
from clawtrio.gateway.nodes.registry import NodeRegistry
from clawtrio.gateway.nodes.run_approvals import RunApprovals
from clawtrio.gateway.nodes.selection import ID_CHARS
from clawtrio.gateway.nodes.subscriptions import Subscriptions
from clawtrio.runtime.queue.events import Events
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.shell import Shell
from clawtrio.tools.tool import Tool

log = logging.getLogger(__name__)


class Nodes:
    """All that the gateway keeps about nodes."""

    def __init__(
        self,
        *,
        snapshots: Snapshots,
        events: Events,
        approvals: Approvals,
        shell: Shell,
        offer_tool: Callable[[Tool[Any]], None],
        connections: Connections,
        devices: Devices,
        nursery: trio.Nursery,
    ) -> None:
        self.names = NodeNames(snapshots.current.config.paths.state_dir)
        self.registry = NodeRegistry(snapshots, connections, devices, self.names)
        self.invoker = Invoker(snapshots)
        self.run_approvals = RunApprovals()
        self.idempotency = IdempotencyCache()
        self.canvas_tokens = CanvasTokens()
        self.subscriptions = Subscriptions(events, nursery)
        self._run_command = partial(run_on_node, self.registry, self.invoker, approvals)
        self._shell = shell
        self._offer_tool = offer_tool
        self._offers_nodes = self._offers_canvas = False

    def on_connect(self, connection: ClientConnection, headers: Mapping[bytes, bytes]) -> None:
        """Offer the node's tools. They stay once it disconnects, so that prompts do not keep changing."""
        scheme = "https" if headers.get(b"x-forwarded-proto") == b"https" else "http"
        self.canvas_tokens.add_node(connection, f"{scheme}://{headers[b'host'].decode(errors='replace')}")
        if not self._offers_nodes:
            self._offers_nodes = True
            self._shell.run_on_node = self._run_command
            self._offer_tool(nodes_tool(self.registry, self.invoker, self._run_command))
        if not self._offers_canvas and any(
            name.startswith("canvas.") for name in connection.declared.commands
        ):
            self._offers_canvas = True
            self._offer_tool(canvas_tool(self.registry, self.invoker, self.canvas_tokens))
        log.info(
            "The node %s has connected from %s",
            (connection.device_id or "")[:ID_CHARS],
            connection.address.ip,
        )

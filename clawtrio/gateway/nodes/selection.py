"""A node as it is listed, and which one a person or a model means."""

from collections.abc import Sequence

from clawtrio.errors import UserError
from clawtrio.protocol import Shape

ID_CHARS = 12
_MIN_PREFIX_CHARS = 6


class NodeInfo(Shape, frozen=True, kw_only=True):
    node_id: str
    display_name: str | None = None
    platform: str | None = None
    version: str | None = None
    device_family: str | None = None
    model_identifier: str | None = None
    remote_ip: str | None = None
    caps: tuple[str, ...]
    commands: tuple[str, ...]
    path_env: str | None = None
    permissions: dict[str, bool] | None = None
    connected_at_ms: int | None = None
    paired: bool
    connected: bool

    @property
    def label(self) -> str:
        """The name and short id. A node chooses its name, so anything that could be markup is removed."""
        name = "".join(c for c in (self.display_name or "")[:40] if c.isalnum() or c in " -").strip()
        return f"{name} ({self.node_id[:ID_CHARS]})" if name else self.node_id[:ID_CHARS]


def choose(nodes: Sequence[NodeInfo], wanted: str | None, command: str | None = None) -> NodeInfo:
    """The node with this id, id prefix, name or address. By default, the only one offering `command`."""
    if word := (wanted or "").strip().casefold():
        by_id = [node for node in nodes if _has_id(node, word)]
        # A disconnected node counts too, so that no other gets its commands by taking its name.
        matches = by_id or [node for node in nodes if word in _names(node)]
        what = f"is called '{word[:100]}'"
    else:
        matches = [node for node in nodes if node.connected and command in (None, *node.commands)]
        what = f"is connected and offers {command}" if command else "is connected"
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(node.label for node in (matches or nodes)[:20])
    if matches:
        raise UserError(f"More than one node {what}. Name one by its id: {listed}.")
    hint = f"The nodes are: {listed}." if nodes else "Start one with 'clawtrio node run'."
    raise UserError(f"No node {what}. {hint}")


def _has_id(node: NodeInfo, word: str) -> bool:
    known = node.node_id.casefold()
    return word == known or (len(word) >= _MIN_PREFIX_CHARS and known.startswith(word))


def _names(node: NodeInfo) -> tuple[str | None, ...]:
    return (node.display_name or "").strip().casefold(), node.label.casefold(), node.remote_ip

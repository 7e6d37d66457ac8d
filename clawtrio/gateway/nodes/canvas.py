"""The canvas: a folder of pages that nodes show, and the tokens with which they fetch them."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import msgspec

from clawtrio.config import Config, required, resolve_agent
from clawtrio.gateway.auth.secret import same_secret
from clawtrio.gateway.connections.connection import ClientConnection

PREFIX = "/__clawdbot__/canvas/"
MAX_FILE_BYTES = 8 * 1024 * 1024
_MAX_DEPTH = 32


class _Viewer(msgspec.Struct, frozen=True):
    origin: str
    # A token for each agent's id.
    by_agent: dict[str, str]


class CanvasTokens:
    """Secrets that each let one node fetch one agent's canvas, and nothing else.

    A token is part of the URL's path, because a node's web view cannot send a header.
    """

    def __init__(self) -> None:
        self._viewers: dict[ClientConnection, _Viewer] = {}

    def add_node(self, connection: ClientConnection, origin: str) -> None:
        """`origin` is the gateway's address as this node knows it."""
        self._viewers = {
            other: viewer for other, viewer in self._viewers.items() if not other.closed.is_set()
        }
        self._viewers[connection] = _Viewer(origin, {})

    def url(self, connection: ClientConnection, agent_id: str, path: str) -> str:
        viewer = self._viewers[connection]
        token = viewer.by_agent.setdefault(agent_id, f"~{os.urandom(16).hex()}")
        return f"{viewer.origin}{PREFIX}{token}/{quote(path, safe='/?=&#%')}"

    def agent_of(self, given: str) -> str | None:
        """The agent whose canvas this token opens. A token expires when its node disconnects."""
        for connection, viewer in self._viewers.items():
            for agent_id, token in viewer.by_agent.items():
                if same_secret(given, token) and not (connection.closing or connection.closed.is_set()):
                    return agent_id
        return None


def canvas_folder(config: Config, agent_id: str) -> Path:
    root = config.canvas_host.root
    return Path(required(root)) if root else resolve_agent(config, agent_id).workspace / "canvas"


def read_page(config: Config, agent_id: str, names: Sequence[str]) -> bytes:
    """Blocks, and raises OSError. It follows no symbolic link, since a sandboxed agent can plant one."""
    if len(names) > _MAX_DEPTH or any(not name or name[0] == "." or "\0" in name for name in names):
        raise FileNotFoundError
    folder = canvas_folder(config, agent_id)
    start = folder.resolve() if config.canvas_host.root else folder
    with ExitStack() as opened:
        at = None
        for name in (str(start), *names):
            at = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=at)
            opened.callback(os.close, at)
        assert at is not None
        if not stat.S_ISREG(os.fstat(at).st_mode):
            raise FileNotFoundError
        with os.fdopen(at, "rb", closefd=False) as file:
            content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB")
    return content


def path_segments(path: str) -> list[str]:
    *folders, name = path.split("/")
    return [*folders, name or "index.html"]

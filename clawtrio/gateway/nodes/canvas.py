"""The canvas: a folder of pages that nodes show, and the tokens with which they fetch them."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import msgspec

from clawtrio.config import Config, required
from clawtrio.gateway.auth.secret import same_secret
from clawtrio.gateway.connections.connection import ClientConnection
from clawtrio.recent import Recent

PREFIX = "/__clawdbot__/canvas/"
MAX_FILE_BYTES = 8 * 1024 * 1024
_MAX_DEPTH = 32
_MAX_TOKENS = 100


class Canvas(msgspec.Struct, frozen=True):
    """One folder of pages."""

    folder: Path
    # `canvasHost.root` named it, so it may itself be a link.
    is_root: bool


class _Viewer(msgspec.Struct, frozen=True):
    origin: str
    tokens: Recent[Canvas, str]


class CanvasTokens:
    """Secrets that each let one node fetch one canvas, and nothing else.

    A token is part of the URL's path, because a node's web view cannot send a header.
    """

    def __init__(self) -> None:
        self._viewers: dict[ClientConnection, _Viewer] = {}

    def add_node(self, connection: ClientConnection, origin: str) -> None:
        """`origin` is the gateway's address as this node knows it."""
        self._viewers = {
            other: viewer for other, viewer in self._viewers.items() if not other.closed.is_set()
        }
        self._viewers[connection] = _Viewer(origin, Recent(_MAX_TOKENS))

    def url(self, connection: ClientConnection, canvas: Canvas, path: str) -> str:
        viewer = self._viewers[connection]
        token = viewer.tokens[canvas] = viewer.tokens.get(canvas) or f"~{os.urandom(16).hex()}"
        return f"{viewer.origin}{PREFIX}{token}/{quote(path, safe='/?=&#%')}"

    def canvas_of(self, given: str) -> Canvas | None:
        """What this token opens. A token expires when its node disconnects."""
        for connection, viewer in self._viewers.items():
            for canvas, token in viewer.tokens.items():
                if same_secret(given, token) and not (connection.closing or connection.closed.is_set()):
                    return canvas
        return None


def canvas_in(config: Config, folder: Path, *, is_owner: bool) -> Canvas:
    """The pages of whoever works in `folder`. `canvasHost.root` is the owner's."""
    if is_owner and config.canvas_host.root:
        return Canvas(Path(required(config.canvas_host.root)), is_root=True)
    return Canvas(folder / "canvas", is_root=False)


def read_page(canvas: Canvas, names: Sequence[str]) -> bytes:
    """Blocks, and raises OSError. It follows no symbolic link, since a confined command can plant one."""
    if len(names) > _MAX_DEPTH or any(not name or name[0] == "." or "\0" in name for name in names):
        raise FileNotFoundError
    start = canvas.folder.resolve() if canvas.is_root else canvas.folder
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

"""trio-websocket, imported without `importlib.metadata`.

The library asks that module for Trio's version, once. It would bring `email`, `zipfile` and `csv` with it,
which stay in memory for good and take 1.5 MiB.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

import trio

__all__ = [
    "CloseReason",
    "ConnectionClosed",
    "ConnectionRejected",
    "WebSocketConnection",
    "wrap_client_stream",
    "wrap_server_stream",
]

_NAME = "importlib.metadata"


class _StandIn(ModuleType):
    """Knows Trio's version. For anything else, as another thread may ask, it makes way for the real one."""

    def version(self, name: str) -> str:
        return trio.__version__ if name == "trio" else str(self.__getattr__("version")(name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.leave()
        return getattr(importlib.import_module(_NAME), name)

    def leave(self) -> None:
        if sys.modules.get(_NAME) is self:
            del sys.modules[_NAME]


sys.modules.setdefault(_NAME, _stand_in := _StandIn(_NAME))
# A thread that runs `import importlib.metadata` meanwhile looks for this attribute, then or later.
vars(importlib).setdefault("metadata", _stand_in)
try:
    from trio_websocket import (
        CloseReason,
        ConnectionClosed,
        ConnectionRejected,
        WebSocketConnection,
        wrap_client_stream,
        wrap_server_stream,
    )
finally:
    _stand_in.leave()

"""`mcp`, at the root and in an agent's entry."""

from collections.abc import Mapping
from typing import Annotated, Literal

from clawtrio.config.schema.base import Aliases, Amount, LocalPath, Positive, Section, SharedWith, Trimmed

_Transport = Annotated[
    Literal["stdio", "http", "sse"], Aliases({"streamable-http": "http", "streamablehttp": "http"})
]


class McpServer(Section, frozen=True, kw_only=True):
    enabled: bool = True
    # Other programs' configs name the transport. Here `command` or `url` already says it.
    type: _Transport | None = None
    command: LocalPath | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    cwd: LocalPath | None = None
    url: Trimmed | None = None
    headers: Mapping[str, str] = {}
    timeout_seconds: Positive = 60
    shared_with: SharedWith = "owner"

    def __repr__(self) -> str:
        # Any of arguments, variables, URL and headers may hold a key.
        return "McpServer(<hidden>)"


class AgentMcp(Section, frozen=True, kw_only=True):
    servers: Mapping[str, McpServer] = {}


class Mcp(AgentMcp, frozen=True, kw_only=True):
    startup_wait_seconds: Amount = 10

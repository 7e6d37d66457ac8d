"""The names that nodes were given with `node.rename`, in Clawdbot's `nodes/paired.json`.

Despite its name, the file admits nobody: a node connects as a paired device.
"""

from pathlib import Path

import trio

from clawtrio.gateway.auth.paired_file import Entries, read_paired, write_paired
from clawtrio.protocol import ApiError, Shape

MAX_NAMES = 1000


class _Entry(Shape, frozen=True, kw_only=True):
    display_name: str | None = None


class NodeNames:
    """The stored names. The file is read for each call, and a write keeps all else in it."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "nodes" / "paired.json"
        self._writing = trio.Lock()

    async def by_id(self) -> dict[str, str]:
        _, entries = await trio.to_thread.run_sync(self._read)
        return {node_id: entry.display_name for node_id, entry in entries.items() if entry.display_name}

    async def rename(self, node_id: str, name: str) -> None:
        async with self._writing:
            await trio.to_thread.run_sync(self._write, node_id, name)

    def _write(self, node_id: str, name: str) -> None:
        entries, _ = self._read()
        entries[node_id] = entries.get(node_id, {}) | {"nodeId": node_id, "displayName": name}
        if len(entries) > MAX_NAMES:
            raise ApiError(f"too many named nodes; remove some from {self._path}", "UNAVAILABLE")
        write_paired(self._path, entries)

    def _read(self) -> tuple[Entries, dict[str, _Entry]]:
        return read_paired(self._path, dict[str, _Entry], "name the nodes again")

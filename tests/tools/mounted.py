"""An executor that shows one folder as /workspace and nothing else, as a container does."""

from pathlib import Path

from clawtrio.tools.host import HostExecutor


class Mounted:
    def __init__(self, folder):
        self.folder = folder
        self.reads, self.shared = [], []

    def place(self, access="none"):
        return {"executor": self, "workdir": "/workspace", "sandboxed": True, "workspace_access": access}

    def _on_host(self, path):
        if not Path(path).is_relative_to("/workspace"):
            raise FileNotFoundError(2, "No such file or directory", path)
        return str(self.folder / Path(path).relative_to("/workspace"))

    async def read(self, path, max_bytes, offset=0):
        self.reads.append(path)
        return await HostExecutor().read(self._on_host(path), max_bytes, offset)

    async def share(self, host_path):
        self.shared.append(host_path)
        return f"/shared/{host_path.name}"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path

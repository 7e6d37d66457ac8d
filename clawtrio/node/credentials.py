"""The node's key and the token that its gateway gave it, in Clawdbot's `identity/`. It blocks."""

from pathlib import Path
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.clock import now_ms
from clawtrio.files import decode_text, write_atomic


class _TokenFile(msgspec.Struct, frozen=True, rename="camel"):
    """`device-auth.json`."""

    version: int = 1
    device_id: str = ""
    # By role.
    tokens: dict[str, dict[str, Any]] = {}


class Credentials:
    """The files with which a node proves who it is."""

    def __init__(self, state_dir: Path) -> None:
        self.key_file = state_dir / "identity" / "device.json"
        self._tokens_file = state_dir / "identity" / "device-auth.json"

    def token(self) -> str | None:
        token = self._read().tokens.get("node", {}).get("token")
        return token if isinstance(token, str) else None

    def save_token(self, device_id: str, token: str) -> None:
        stored = self._read()
        others = stored.tokens if stored.device_id == device_id else {}
        own = {"token": token, "role": "node", "scopes": [], "updatedAtMs": now_ms()}
        write_atomic(self._tokens_file, jsonio.encode(_TokenFile(1, device_id, {**others, "node": own})))

    def _read(self) -> _TokenFile:
        # A lost token costs nothing but a login with the gateway's secret.
        try:
            return jsonio.decode(decode_text(self._tokens_file.read_bytes()), _TokenFile)
        except (FileNotFoundError, ValueError):
            return _TokenFile()

"""The node's key and the token that its gateway gave it, in Clawdbot's `identity/`. It blocks."""

from pathlib import Path
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.clock import now_ms
from clawtrio.files import decode_text, write_atomic


class _Held(msgspec.Struct, frozen=True, rename="camel"):
    version: int = 1
    device_id: str = ""
    # By role.
    tokens: dict[str, dict[str, Any]] = {}


class Credentials:
    def __init__(self, state_dir: Path) -> None:
        self.key_file = state_dir / "identity" / "device.json"
        self._tokens_file = state_dir / "identity" / "device-auth.json"

    def token(self) -> str | None:
        token = self._read().tokens.get("node", {}).get("token")
        return token if isinstance(token, str) else None

    def keep(self, device_id: str, token: str) -> None:
        held = self._read()
        others = held.tokens if held.device_id == device_id else {}
        own = {"token": token, "role": "node", "scopes": [], "updatedAtMs": now_ms()}
        write_atomic(self._tokens_file, jsonio.encode(_Held(1, device_id, {**others, "node": own})))

    def _read(self) -> _Held:
        # A lost token costs nothing but a login with the gateway's secret.
        try:
            return jsonio.decode(decode_text(self._tokens_file.read_bytes()), _Held)
        except (FileNotFoundError, ValueError):
            return _Held()

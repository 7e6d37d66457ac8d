"""The gateway's shared secret. Finding or creating it blocks."""

import hmac
import os
from pathlib import Path
from typing import Literal

import msgspec

from clawtrio.config import Config, required
from clawtrio.errors import UserError
from clawtrio.files import decode_text, write_atomic


class Secret(msgspec.Struct, frozen=True):
    mode: Literal["token", "password"]
    value: str

    def __repr__(self) -> str:
        return f"Secret({self.mode})"


def same_secret(given: str | None, wanted: str | None) -> bool:
    return bool(given and wanted and hmac.compare_digest(given.encode(), wanted.encode()))


def token_path(config: Config) -> Path:
    return config.paths.credentials_dir / "gateway-token"


def find_secret(config: Config) -> Secret | None:
    """The secret from the config, else the environment, else the file that `ensure_secret` wrote."""
    auth, environment = config.gateway.auth, config.environment
    password = auth.password or environment.get("CLAWDBOT_GATEWAY_PASSWORD")
    if auth.mode == "password" or (password and auth.mode is None):
        if not password:
            raise UserError("gateway.auth.mode is 'password', but there is none. Set gateway.auth.password.")
        return Secret("password", required(password))
    if token := auth.token or environment.get("CLAWDBOT_GATEWAY_TOKEN", "").strip():
        return Secret("token", required(token))
    try:
        token = decode_text(token_path(config).read_bytes(), "replace").strip()
    except FileNotFoundError:
        return None
    return Secret("token", token) if token else None


def ensure_secret(config: Config) -> Secret:
    if secret := find_secret(config):
        return secret
    token = os.urandom(24).hex()
    write_atomic(token_path(config), f"{token}\n".encode())
    return Secret("token", token)

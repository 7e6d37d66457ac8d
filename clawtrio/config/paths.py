"""Where the state directory and the config file are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from clawtrio.errors import UserError


class Paths(msgspec.Struct, frozen=True):
    """The locations that the environment and the profile choose."""

    state_dir: Path
    config_file: Path
    credentials_dir: Path
    # None for the default profile.
    profile: str | None = None
    home: Path = msgspec.field(default_factory=Path.home)


def resolve_paths(environ: Mapping[str, str] = os.environ) -> Paths:
    home = Path(environ.get("HOME") or Path.home())
    profile = _profile(environ)

    def chosen(variable: str, default: Path) -> Path:
        value = environ.get(variable, "").strip()
        return Path(expand_home(value, home)).absolute() if value else default

    state_dir = chosen("CLAWDBOT_STATE_DIR", home / (f".clawdbot-{profile}" if profile else ".clawdbot"))
    return Paths(
        state_dir=state_dir,
        config_file=chosen("CLAWDBOT_CONFIG_PATH", state_dir / "clawdbot.json"),
        credentials_dir=chosen("CLAWDBOT_OAUTH_DIR", state_dir / "credentials"),
        profile=profile,
        home=home,
    )


def expand_home(path: str, home: Path) -> str:
    return f"{home}{path[1:]}" if path == "~" or path.startswith("~/") else path


def usual_workspace(paths: Paths) -> Path:
    return paths.home / (f"clawd-{paths.profile}" if paths.profile else "clawd")


def default_workspace(paths: Paths) -> Path:
    usual = usual_workspace(paths)
    inside_state = paths.state_dir / "workspace"
    # Unlike Path.is_dir, this takes a folder that may not be entered as absent.
    is_dir = os.path.isdir
    return inside_state if is_dir(inside_state) and not is_dir(usual) else usual


def _profile(environ: Mapping[str, str]) -> str | None:
    name = environ.get("CLAWDBOT_PROFILE", "").strip()
    if name.lower() in ("", "default"):
        return None
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise UserError(f"The profile name {name!r} is not valid. Use up to 64 letters, digits, - and _.")
    return name

"""Which commands a node may be sent."""

from clawtrio.config.node_commands import ANDROID, ANY_PLATFORM, COMPUTER, PHONE
from clawtrio.config.schema.gateway import Nodes
from clawtrio.gateway.auth.connect import ClientInfo, ConnectParams

# A node with this capability checks a command against its allowlist when `system.run` asks it to.
ALLOWLIST_CAP = "exec.allowlist"
# What a node answers when a command may run only with a person's approval.
NEEDS_APPROVAL = "SYSTEM_RUN_DENIED: approval required"

_BY_PLATFORM = (
    (("ios", "iphone", "ipad"), PHONE),
    (("android",), ANDROID),
    (("mac", "darwin"), PHONE | COMPUTER),
    (("linux", "win"), COMPUTER),
)


def command_refusal(settings: Nodes, node: ConnectParams, command: str) -> str | None:
    if is_denied(settings, command) or not (
        command in _platform_defaults(node.client) or is_allowed_by_config(settings, command)
    ):
        return "command not allowlisted"
    return None if command in node.commands else "command not declared by node"


def is_allowed_by_config(settings: Nodes, command: str) -> bool:
    return command.lower() in (entry.strip().lower() for entry in settings.allow_commands)


def is_denied(settings: Nodes, command: str) -> bool:
    entries = (entry.strip().lower() for entry in settings.deny_commands)
    name = command.lower()
    return any(name.startswith(entry[:-1]) if entry.endswith("*") else name == entry for entry in entries)


def shell_argv(platform: str, text: str) -> tuple[str, ...]:
    if platform.strip().lower().startswith("win"):
        return "cmd.exe", "/d", "/s", "/c", text
    return "/bin/sh", "-lc", text


def _platform_defaults(client: ClientInfo) -> set[str]:
    for name in (client.platform, client.device_family or ""):
        for starts, commands in _BY_PLATFORM:
            if name.strip().lower().startswith(starts):
                return commands
    return ANY_PLATFORM

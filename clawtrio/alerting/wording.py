"""The words of a notice, and of the causes that alerts quote."""

import re
from collections.abc import Sequence

import msgspec

from clawtrio.alerting.ledger import Entry
from clawtrio.providers.faults import redact
from clawtrio.runtime.queue.replies import alerts_as_text, as_text
from clawtrio.runtime.snapshot import Snapshot

MAX_ENDINGS_SHOWN = 10


def notice_text(snapshot: Snapshot, raised: Sequence[Entry], ended: Sequence[Entry]) -> str:
    parts = [alerts_as_text([entry.alert for entry in raised])] if raised else []
    endings = list(dict.fromkeys(departure(snapshot, each.scope) or each.alert.resolved for each in ended))
    parts += [f"**Resolved:** {as_text(text, keep_code=True)}" for text in endings[:MAX_ENDINGS_SHOWN]]
    if len(endings) > MAX_ENDINGS_SHOWN:
        parts.append(f"And {len(endings) - MAX_ENDINGS_SHOWN} more are resolved.")
    return "\n\n".join(parts)


def departure(snapshot: Snapshot, scope: str) -> str | None:
    """If the scope's account or server has left the config, a sentence that says so."""
    kind, _, name = scope.partition("/")
    if kind in ("account", "adapter", "upkeep") and name not in map("/".join, snapshot.accounts):
        return f"The account `{name}` is no longer in use."
    if kind == "mcp" and name not in _mcp_servers(snapshot):
        return f"The MCP server `{name}` is no longer in use."
    return None


def _mcp_servers(snapshot: Snapshot) -> set[str]:
    """As their scopes name them: an agent's own is `<server>/<agent>`."""
    sections = {"": snapshot.config.mcp.servers}
    sections |= {f"/{agent.id}": agent.entry.mcp.servers for agent in snapshot.agents.values()}
    return {
        name.strip().lower() + owner
        for owner, servers in sections.items()
        for name, each in servers.items()
        if each.enabled
    }


def cause(snapshot: Snapshot, error: str | None) -> str:
    """An error as one short sentence, without the keys and tokens that the gateway knows."""
    from clawtrio.config.editing.secrets import SECRET_NAME, secrets_in

    config = snapshot.config
    sections = [*snapshot.accounts.values(), config.models, config.gateway, config.hooks]
    secrets = [
        *secrets_in(msgspec.to_builtins(sections, enc_hook=str)),
        *(value for name, value in config.environment.items() if re.search(f"(?i)({SECRET_NAME})$", name)),
    ]
    text = redact(error or "No cause was given", secrets)
    return text if text.endswith((".", "?", "…")) else f"{text}."

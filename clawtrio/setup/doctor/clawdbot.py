"""In a state directory that Clawdbot has used: what carries over, and what does not."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyjson5

from clawtrio.access import Pairing
from clawtrio.config import Agent
from clawtrio.config.channel_type import channel_type
from clawtrio.config.editing.edit import Draft
from clawtrio.errors import UserError
from clawtrio.files import decode_text
from clawtrio.importing.finding import RECEIPT
from clawtrio.journal.sessions_file import read_entries
from clawtrio.ports import ModelError
from clawtrio.providers import agent_files
from clawtrio.providers.catalog import CHATGPT
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.setup.doctor.finding import Finding

_LEFT_BEHIND = {
    "extensions/*": "plugins are not loaded. An MCP server or a skill may do the same job",
    "hooks/*": "hook scripts are not run. Use webhooks or cron jobs",
    "memory/*.sqlite": "the embedding index is not used. The notes themselves are indexed anew, by keyword",
    "sandbox/containers.json": "its containers are not reused. Remove them with 'docker rm'",
}


def inventory(snapshot: Snapshot) -> Iterator[Finding]:
    draft, state = Draft(), snapshot.config.paths.state_dir
    if (state / RECEIPT).exists():
        return  # The config is OpenClaw's, and its import has said what came along.
    if (
        draft.get(("meta", "lastTouchedVersion"))
        or draft.get(("wizard",))
        or (state / "update-check.json").exists()
    ):
        yield from (Finding("note", "Carries over from Clawdbot", text) for text in _kept(snapshot))
        yield from (Finding("note", "Does not carry over", text) for text in _lost(snapshot))


def _kept(snapshot: Snapshot) -> Iterator[str]:
    config = snapshot.config
    counts = f"agents: {len(snapshot.agents)}, accounts: {len(snapshot.accounts)}"
    yield f"The config ({counts}, bindings: {len(config.bindings)})."
    for agent in snapshot.agents.values():
        sessions = 0
        with suppress(OSError, UserError):
            sessions = len(read_entries(agent.sessions_file))
        keys = sum(each.type != "oauth" for each in _credentials(agent).values())
        yield f"Agent {agent.id} (sessions: {sessions}, keys: {keys}), with {agent.workspace_setting}."
    for account in snapshot.accounts:
        if paired := Pairing(config.paths.credentials_dir, *account).paired():
            yield f"Approved senders of {'/'.join(account)}: {len(paired)}."
    jobs = Path(config.cron.store or config.paths.state_dir / "cron" / "jobs.json")
    with suppress(OSError, ValueError, KeyError, TypeError, pyjson5.Json5Exception):
        yield f"Cron jobs: {len(pyjson5.decode(decode_text(jobs.read_bytes()))['jobs'])}."


def _lost(snapshot: Snapshot) -> Iterator[str]:
    config = snapshot.config
    if unsupported := sum("not supported" in warning for warning in config.warnings):
        yield f"Config keys that are not supported, listed above: {unsupported}."
    for (channel, account_id), account in snapshot.accounts.items():
        if lost := channel_type(channel).lost_from_clawdbot(account_id, account):
            yield lost
    for agent in snapshot.agents.values():
        for name, credential in _credentials(agent).items():
            if credential.type == "oauth" and credential.provider != CHATGPT:
                yield (
                    f"The sign-in {name} of agent {agent.id} is not renewed when it expires. "
                    "Store an API key with 'clawtrio models auth'."
                )
    for pattern, reason in _LEFT_BEHIND.items():
        if found := next(config.paths.state_dir.glob(pattern), None):
            yield f"{found.parent}: {reason}."


def _credentials(agent: Agent) -> dict[str, agent_files.Credential]:
    try:
        return agent_files.refresh(agent.id, agent.agent_dir, None).profiles.profiles
    except (ModelError, UserError):
        return {}

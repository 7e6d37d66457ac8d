"""Which agents exist, and each one's model and folders once the defaults are applied."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import msgspec

from clawtrio.config.derived import per_agent
from clawtrio.config.schema.agents import AgentEntry
from clawtrio.config.schema.root import Config
from clawtrio.config.variables import required, unset_variable
from clawtrio.errors import UserError

# What JavaScript's trim() removes, which is not what str.strip() does.
BLANKS = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
# Who the agent is. Everyone's prompt gets these from the workspace, and the others from their own folder.
PERSONA_FILES = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md")
# In the order in which they enter the prompt.
PROMPT_FILES = (*PERSONA_FILES, "USER.md", "HEARTBEAT.md", "BOOTSTRAP.md")
MEMORY_FILE = "MEMORY.md"
_VALID_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\|~\\")


class Agent(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """One agent with its defaults applied.

    A path that cannot be used raises UserError only when it is read, so routing works without it.
    """

    id: str
    name: str
    is_default: bool
    entry: AgentEntry
    model: str | None
    fallbacks: tuple[str, ...]
    workspace_setting: str
    agent_dir_setting: str
    sessions_file_setting: str
    # Transcripts stay in the state directory even when `session.store` moves the index.
    sessions_dir: Path

    @cached_property
    def workspace(self) -> Path:
        return self._usable(self.workspace_setting, "workspace")

    @property
    def agent_dir(self) -> Path:
        return self._usable(self.agent_dir_setting, "agentDir")

    @property
    def sessions_file(self) -> Path:
        return self._usable(self.sessions_file_setting, "session.store")

    def _usable(self, setting: str, key: str) -> Path:
        if _WINDOWS_PATH.match(required(setting)):
            raise UserError(
                f"The {key} of agent {self.id} is a Windows path ({setting}). "
                "Change it in the config to a path on this machine, starting with / or ~/."
            )
        return Path(setting).absolute()


def normalise_agent_id(agent_id: str) -> str:
    trimmed = agent_id.strip(BLANKS)
    if _VALID_ID.fullmatch(trimmed):
        return trimmed.lower()
    return re.sub(r"[^a-z0-9_-]+", "-", trimmed.lower()).strip("-")[:64] or "main"


def default_agent_id(config: Config) -> str:
    listed = config.agents.list
    if named := config.agents.defaults.system_agent.agent_id:
        return normalise_agent_id(named)
    if not listed:
        return "main"
    return normalise_agent_id(next((entry for entry in listed if entry.default), listed[0]).id)


def agent_id_or_default(config: Config, name: str | None) -> str:
    return normalise_agent_id(name) if name else default_agent_id(config)


def agent_ids(config: Config) -> tuple[str, ...]:
    """Every agent that a message can reach, the default one first."""
    named = [entry.id for entry in config.agents.list] or [
        *(binding.agent_id for binding in config.bindings),
        *(agent_id for group in config.broadcast.peers.values() for agent_id in group),
    ]
    usable = (normalise_agent_id(name) for name in named if not unset_variable(name))
    return tuple(dict.fromkeys([default_agent_id(config), *usable]))


def existing_agent_id(config: Config, name: str | None) -> str:
    """The agent that a person named, or else the default one. Raises UserError."""
    known = agent_ids(config)
    if not name:
        return known[0]
    if (agent_id := normalise_agent_id(name)) not in known:
        raise no_such_agent(name, known)
    return agent_id


def agent_setting(config: Config, agent_id: str) -> str:
    """The name of an agent's entry, for a message."""
    for index, entry in enumerate(config.agents.list) if ("agents", "list") in config.written else ():
        if normalise_agent_id(entry.id) == agent_id:
            return config.setting("agents", "list", index)
    return f"agents.list[{agent_id}]"


def no_such_agent(name: str, known: Iterable[str]) -> UserError:
    return UserError(f"There is no agent '{name}'. The agents are: {', '.join(known)}.")


@per_agent
def resolve_agent(config: Config, agent_id: str) -> Agent:
    """An id that `agents.list` lacks gets the defaults; `agent_ids` says which ids exist."""
    agent_id = normalise_agent_id(agent_id)
    listed = (entry for entry in config.agents.list if normalise_agent_id(entry.id) == agent_id)
    entry = next(listed, None) or AgentEntry(id=agent_id)
    defaults = config.agents.defaults
    is_default = agent_id == default_agent_id(config)
    if is_default:
        workspace = defaults.workspace or str(config.default_workspace)
    else:
        workspace = str(config.paths.home / f"clawd-{agent_id}")
    state = config.paths.state_dir / "agents" / agent_id
    store = (config.session.store or "").replace("{agentId}", agent_id)
    fallbacks = defaults.model.fallbacks if entry.model.fallbacks is None else entry.model.fallbacks
    return Agent(
        id=agent_id,
        name=entry.name or entry.identity.name or agent_id,
        is_default=is_default,
        entry=entry,
        model=entry.model.primary or defaults.model.primary or None,
        fallbacks=fallbacks or (),
        workspace_setting=entry.workspace or workspace,
        agent_dir_setting=entry.agent_dir or str(state / "agent"),
        sessions_file_setting=store or str(state / "sessions" / "sessions.json"),
        sessions_dir=state / "sessions",
    )

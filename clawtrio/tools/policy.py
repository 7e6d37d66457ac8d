"""Which tools a turn may use. A tool must pass every layer, so no layer can grant one back."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

import msgspec

from clawtrio.config import CHANNELS, Config, normalise_agent_id
from clawtrio.config.agents import agent_setting
from clawtrio.config.cached import cached_per_config
from clawtrio.config.schema.mcp import McpToolFilter
from clawtrio.config.schema.tools import AgentTools, ToolLists, ToolPolicy
from clawtrio.config.tool_names import GROUPS, OTHER_NAMES, WRITE_NOTES
from clawtrio.messages import Rights
from clawtrio.session_key import SessionKey
from clawtrio.tools.tool import A, Tool

_PROFILES = {
    "minimal": ("session_status",),
    "coding": ("group:fs", "group:runtime", "group:sessions", "group:memory", "image"),
    "messaging": ("message", "sessions_list", "sessions_history", "sessions_send", "session_status"),
    "full": ("*",),
}
_SANDBOX_ALLOW = ("group:fs", "group:runtime", "group:sessions", "group:memory", "cron", "message", "image")
_SANDBOX_DENY = ("browser", "canvas", "nodes", "gateway", *CHANNELS)
# Clawdbot names the tool that links a channel's account after that channel.
_LOGIN_TOOLS = tuple(f"{channel}_login" for channel in CHANNELS)
_SUBAGENT_DENY = ("group:sessions", "group:memory", "gateway", "agents_list", "cron", *_LOGIN_TOOLS)
_NO_SETTINGS = AgentTools()


class Layer(msgspec.Struct, frozen=True):
    """One list of tools, and the setting that it comes from."""

    setting: str
    entries: tuple[str, ...]
    denies: bool = False

    def passes(self, tool: str) -> bool:
        if self.denies:
            return not is_listed(tool, self.entries)
        return is_listed(tool, self.entries) or (tool == "apply_patch" and is_listed("exec", self.entries))


class Verdict(msgspec.Struct, frozen=True):
    """Whether a tool is allowed, and by which settings."""

    tool: str
    allowed: bool
    # Every setting that blocks the tool or, if none does, every allow list that names it.
    settings: tuple[str, ...]

    @property
    def reason(self) -> str:
        if not self.settings:
            return "no setting restricts it"
        return f"{'allowed' if self.allowed else 'blocked'} by {', '.join(self.settings)}"


class Policy(msgspec.Struct, frozen=True):
    """All the allow and deny lists that apply to one turn."""

    layers: tuple[Layer, ...]

    def verdict(self, tool: str) -> Verdict:
        name = canonical_name(tool)
        if blocking := tuple(layer.setting for layer in self.layers if not layer.passes(name)):
            return Verdict(tool, False, blocking)
        return Verdict(tool, True, tuple(layer.setting for layer in self.layers if not layer.denies))


def canonical_name(name: str) -> str:
    name = name.strip().lower()
    return OTHER_NAMES.get(name, name)


def is_listed(tool: str, entries: tuple[str, ...]) -> bool:
    """Whether an entry is the tool's name, a pattern that matches it, or its group."""
    tool = canonical_name(tool)
    for entry in map(canonical_name, entries):
        if tool in GROUPS.get(entry, ()) or _matches(tool, entry):
            return True
    return False


def passes_filter(tool_filter: McpToolFilter, name: str) -> bool:
    """`name` is an MCP server's own for one of its tools."""
    include = ("*",) if tool_filter.include is None else tool_filter.include
    is_included, is_excluded = (
        any(_matches(name.lower(), entry.lower()) for entry in entries)
        for entries in (include, tool_filter.exclude)
    )
    return is_included and not is_excluded


def _matches(name: str, pattern: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


@cached_per_config
def agent_tools(config: Config, agent_id: str) -> AgentTools:
    """The agent's own `tools`, with nothing inherited."""
    agent_id = normalise_agent_id(agent_id)
    own = (entry.tools for entry in config.agents.list if normalise_agent_id(entry.id) == agent_id)
    return next(own, _NO_SETTINGS)


def is_workspace_only(config: Config, agent_id: str) -> bool:
    own = agent_tools(config, agent_id).fs.workspace_only
    return bool(config.tools.fs.workspace_only if own is None else own)


def needs_approval(config: Config, agent_id: str, tool: Tool[A]) -> bool:
    """`skipApproval` overrules only a server's hint, so no list can lift what another requires."""
    own, common = agent_tools(config, agent_id), config.tools
    if not (tool.is_destructive or own.require_approval or common.require_approval):
        return False
    names = (tool.name, tool.original_name or tool.name)
    if any(is_listed(name, own.require_approval + common.require_approval) for name in names):
        return True
    return tool.is_destructive and not any(
        is_listed(name, own.skip_approval + common.skip_approval) for name in names
    )


def policy_for(
    config: Config,
    agent_id: str,
    session_key: str,
    provider: str,
    model: str,
    sandboxed: bool,
    workspace_access: str,
    rights: Rights,
) -> Policy:
    is_subagent = SessionKey.parse(session_key).kind == "subagent"
    of_chat = ToolLists(allow=rights.allow_tools, deny=rights.deny_tools)
    return _policy(
        config, agent_id, is_subagent, provider, model, sandboxed, workspace_access, of_chat, rights.job_tools
    )


@cached_per_config
def _policy(
    config: Config,
    agent_id: str,
    is_subagent: bool,
    provider: str,
    model: str,
    sandboxed: bool,
    workspace_access: str,
    of_chat: ToolLists,
    job_tools: tuple[tuple[str, ...], ...],
) -> Policy:
    # The agent's settings come first, since they replace the global ones where only one applies.
    scopes = {
        f"{agent_setting(config, agent_id)}.tools": agent_tools(config, agent_id),
        "tools": config.tools,
    }
    by_provider = dict(_provider_entries(scopes, provider, model))
    layers = [*_profile(scopes), *_profile(by_provider)]
    for setting, lists in (*scopes.items(), *by_provider.items()):
        layers += _lists(setting, lists)
    layers += _lists("the chat group's tools", of_chat)
    layers += [Layer("the job's payload.toolsAllow", allowed) for allowed in job_tools]
    if sandboxed:
        layers += _sandbox({f"{path}.sandbox.tools": tools.sandbox.tools for path, tools in scopes.items()})
        if workspace_access == "ro":
            writing = (*GROUPS["group:fs"][1:], *WRITE_NOTES)
            layers.append(Layer('sandbox.workspaceAccess "ro"', writing, denies=True))
    if is_subagent:
        layers += _lists("tools.subagents.tools", config.tools.subagents.tools)
        layers.append(Layer("the fixed rule for sub-agents", _SUBAGENT_DENY, denies=True))
    if provider == "embedded" and not config.models.embedded.host_exec:
        on_hosts = ("nodes",) if sandboxed else ("group:runtime", "nodes")
        layers.append(Layer("models.embedded.hostExec", on_hosts, denies=True))
    return Policy(tuple(layers))


def _provider_entries(
    scopes: Mapping[str, AgentTools], provider: str, model: str
) -> Iterator[tuple[str, ToolPolicy]]:
    for path, tools in scopes.items():
        keys = {key.strip().lower(): key for key in tools.by_provider}
        if key := keys.get(f"{provider}/{model}".lower()) or keys.get(provider.lower()):
            yield f"{path}.byProvider.{key}", tools.by_provider[key]


def _profile(scopes: Mapping[str, ToolPolicy]) -> list[Layer]:
    for path, tools in scopes.items():
        if tools.profile:
            return [Layer(f'{path}.profile "{tools.profile}"', _PROFILES[tools.profile])]
    return []


def _lists(path: str, lists: ToolLists) -> Iterator[Layer]:
    if lists.allow:
        yield Layer(f"{path}.allow", lists.allow)
    if lists.deny:
        yield Layer(f"{path}.deny", lists.deny, denies=True)


def _sandbox(scopes: Mapping[str, ToolLists]) -> Iterator[Layer]:
    allow = Layer("the default of tools.sandbox.tools.allow", _SANDBOX_ALLOW)
    deny = Layer("the default of tools.sandbox.tools.deny", _SANDBOX_DENY, denies=True)
    for path, lists in reversed(list(scopes.items())):
        if lists.allow is not None:
            allow = Layer(f"{path}.allow", (*lists.allow, "image") if lists.allow else ())
        if lists.deny is not None:
            deny = Layer(f"{path}.deny", lists.deny, denies=True)
    yield allow
    yield deny

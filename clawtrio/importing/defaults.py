"""Writes down what OpenClaw does by default, where the config is silent and we would do otherwise."""

from clawtrio.automation.heartbeat_plan import every_ms
from clawtrio.config import agent_ids, resolve_agent
from clawtrio.config.channel_type import channel_types
from clawtrio.importing.settings import Settings
from clawtrio.importing.source import items, section

_CHOSEN_KEYS = ("hooks", "allowRequestSessionKey")
_AS_BEFORE = "as in OpenClaw"
# OpenClaw's profile `coding`, which its onboarding long wrote. Ours lacks the web, reminders and MCP.
_CODING = ("group:fs", "group:runtime", "group:sessions", "group:memory", "group:web", "cron", "image")


def keep_behaviour(settings: Settings) -> None:
    _keep_resets(settings)
    _keep_channels(settings)
    _keep_heartbeats(settings)
    settings.applied(("agents", "defaults", "heartbeat", "agentId"))
    _keep_coding_profile(settings)
    if settings.original.hooks.enabled and settings.draft.get(_CHOSEN_KEYS) is None:
        settings.set(_CHOSEN_KEYS, False, "a webhook cannot choose its session")
    if settings.draft.get(("messages", "queue", "mode")) is None:
        settings.set(("messages", "queue", "mode"), "steer", "a message joins the turn that is running")


def _keep_resets(settings: Settings) -> None:
    session = settings.original.session
    if session.reset or session.idle_minutes:
        return
    settings.set(("session", "reset", "mode"), "none", "a conversation goes on until /new")
    for kind, rule in section(settings.draft.get(("session", "resetByType"))).items():
        if isinstance(rule, dict) and not rule.get("mode"):
            settings.set(("session", "resetByType", kind, "mode"), "daily", _AS_BEFORE)


def _keep_channels(settings: Settings) -> None:
    config = settings.original
    for kind in channel_types():
        written = section(settings.draft.get(path := ("channels", kind.name)))
        if not (written or kind.accounts(config)):
            continue
        own, keys = kind.section(config), kind.account.__struct_encode_fields__
        if not (own.group_policy or config.channels.defaults.group_policy):
            settings.set((*path, "groupPolicy"), "allowlist", "a binding alone does not open a group")
        if "pairingOpensGroups" in keys:
            settings.set((*path, "pairingOpensGroups"), False, "a pairing opens direct messages only")
        if "replyToMode" not in written and own.reply_to_mode != "off":
            settings.set((*path, "replyToMode"), "off", "an answer does not quote its question")
        # OpenClaw shows drafts by default except where there are servers.
        has_servers = "guilds" in keys
        if has_servers and own.draft_mode() != "off" and not {"streaming", "streamMode"} & written.keys():
            settings.set((*path, "streamMode"), "off", "an answer is shown when it is whole")


def _keep_heartbeats(settings: Settings) -> None:
    """OpenClaw gives them to the default agent, or with `agents.defaults.heartbeat` to all."""
    config, defaults = settings.original, settings.draft.get(("agents", "defaults", "heartbeat"))
    ids = agent_ids(config)
    if any(each.heartbeat for each in config.agents.list) or not every_ms(config, ids[0]):
        return
    named = str(section(defaults).get("agentId") or "").lower()
    theirs = [named] if named in ids else ids[:1] if defaults is None else ids
    if set(theirs) != {each for each in ids if every_ms(config, each)}:
        for agent_id in theirs:
            settings.set(
                (*settings.agent_path(agent_id), "heartbeat"), {}, "only such agents have heartbeats"
            )


def _keep_coding_profile(settings: Settings) -> None:
    """An `allow` list of the agent's own stays under our narrower profile."""
    config = settings.original
    for agent_id in agent_ids(config):
        entry = resolve_agent(config, agent_id).entry
        own, path = entry.tools, ("tools",)
        if (own.profile or config.tools.profile) != "coding" or (
            own if config.agents.list else config.tools
        ).allow:
            continue
        place = (*settings.agent_path(agent_id), *path) if config.agents.list else path
        also = settings.draft.get((*place, "alsoAllow")) or settings.draft.get((*path, "alsoAllow"))
        servers = (f"{name}__*" for name in (*config.mcp.servers, *entry.mcp.servers))
        if settings.draft.get((*place, "profile")) != "full":
            settings.draft.set((*place, "profile"), "full")
            settings.set(
                (*place, "allow"), [*_CODING, *items(also), *servers], 'the tools of its profile "coding"'
            )

"""Which sessions, agents and chats a turn may reach. Every refusal names the setting behind it."""

from clawtrio.config import Config, normalise_agent_id, resolve_agent
from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.tools import MessageTool
from clawtrio.messages import Address
from clawtrio.people.household import Household
from clawtrio.ports import Caller
from clawtrio.routing import Router
from clawtrio.sandbox.settings import settings_of
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry


def sees_all_sessions(config: Config, caller: Caller, sandboxed: bool) -> bool:
    """Whether the turn sees every session of an agent, or only its asker's own."""
    if sandboxed and settings_of(config, caller.agent_id).session_tools_visibility != "all":
        return False
    if config.tools.sessions.visibility:
        return config.tools.sessions.visibility == "agent"
    shares_main = config.session.dm_scope == "main" and not caller.seat.is_group
    return caller.seat.is_owner and (shares_main or caller.origin == "api")


def in_own_tree(caller: Caller, key: str, entry: SessionEntry | None) -> bool:
    return key == caller.session_key or bool(entry and entry.spawned_by == caller.session_key)


def is_own_session(
    household: Household, caller: Caller, sandboxed: bool, key: str, entry: SessionEntry | None
) -> bool:
    """Whether it is another session of the person whose direct chat this is, and the turn may see those."""
    config, seat = household.config, caller.seat
    if config.tools.sessions.visibility or seat.role == "guest" or seat.is_group:
        return False
    if sandboxed and settings_of(config, caller.agent_id).session_tools_visibility != "all":
        return False
    return household.home_of_session(SessionKey.parse(key), entry) == seat.home


def may_reach_agent(config: Config, caller: Caller, agent_id: str) -> bool:
    link = config.tools.agent_to_agent
    return agent_id == caller.agent_id or (
        link.enabled and _lists(link.allow, caller.agent_id) and _lists(link.allow, agent_id)
    )


def may_spawn_as(config: Config, caller: Caller, agent_id: str) -> bool:
    allowed = resolve_agent(config, caller.agent_id).entry.subagents.allow_agents
    return agent_id == caller.agent_id or _lists(allowed, agent_id)


def _lists(names: tuple[str, ...], agent_id: str) -> bool:
    return any(
        name.strip() == "*" or (name.strip() and normalise_agent_id(name) == agent_id) for name in names
    )


def send_refusal(settings: MessageTool, router: Router, caller: Caller, to: Address) -> str | None:
    here = caller.address
    same_account = here is not None and (here.channel, here.account_id) == (to.channel, to.account_id)
    if here and same_account and here.chat_id == to.chat_id:
        return None
    if not caller.seat.is_owner:
        return "Only an owner may have a message sent to another chat."
    # Delegated work has no chat of its own, so the chat that its owner wrote in counts.
    origin = here or caller.approver
    if origin and origin != to and not settings.allow_cross_context_send:
        if origin.channel == to.channel and not settings.cross_context.allow_within_provider:
            return "Sending to another chat is off (tools.message.crossContext.allowWithinProvider)."
        if origin.channel != to.channel and not settings.cross_context.allow_across_providers:
            return "Sending on another channel is off (tools.message.crossContext.allowAcrossProviders)."
    peer_id = channel_type(to.channel).dm_person(to)
    routes = (router.resolve(to.channel, to.account_id, kind, peer_id) for kind in ("dm", "group", "channel"))
    if not same_account and all(route.agent_id != caller.agent_id for route in routes):
        return f"The account {to.channel}/{to.account_id} is bound to another agent."
    return None

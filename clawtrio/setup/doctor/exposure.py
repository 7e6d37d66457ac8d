"""Finds chats in which a stranger can have an agent run commands on the host."""

from collections.abc import Iterable, Iterator

import msgspec

from clawtrio.access.gate import Admit, Gate
from clawtrio.config import Account, Config
from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.tools import ToolLists
from clawtrio.errors import UserError
from clawtrio.messages import Address, Inbound, PeerKind, Rights, Sender
from clawtrio.ports import ModelError
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sandbox.settings import is_sandboxed
from clawtrio.setup.doctor.finding import Finding
from clawtrio.tools.exec.approvals_file import ApprovalsFile
from clawtrio.tools.exec.gate import Command, Target, strictness
from clawtrio.tools.policy import agent_tools, policy_for

_STRANGER = "a-stranger"


async def check_open_access(snapshot: Snapshot) -> list[Finding]:
    found = []
    for (channel, account_id), account in snapshot.accounts.items():
        for is_dm, agent_id, session_key, rights in _open_sessions(snapshot, channel, account_id, account):
            try:
                unasked = await _runs_on_host(snapshot, channel, agent_id, session_key, rights)
            except UserError as error:
                found.append(Finding("error", "Access", str(error)))
                continue
            if unasked is None:
                continue
            who, hint = (
                ("Anyone who writes to", 'take "*" out of allowFrom')
                if is_dm
                else ("Anyone in a group of", "list the groups' senders, or deny exec in their tools")
            )
            how = "any command" if unasked else "listed or approved commands"
            message = (
                f"{who} {channel}/{account_id} can have agent {agent_id} run {how} on this machine. "
                f'Give it sandbox.mode "all" with no tools.elevated for "*", or deny it exec, or {hint}.'
            )
            found.append(Finding("error" if is_dm and unasked else "warning", "Access", message))
    return found


def _open_sessions(
    snapshot: Snapshot, channel: str, account_id: str, account: Account
) -> Iterator[tuple[bool, str, str, Rights]]:
    """Whether it is a DM, the agent, the session and the rights, for each way in that a stranger has."""
    gate, address = Gate(snapshot.config, channel, account_id), Address(channel, account_id, _STRANGER)
    for kind, peer_id, guild_id, team_id in dict.fromkeys(_chats(snapshot.config, channel, account)):
        message = Inbound(
            address, "", Sender(_STRANGER), "", 0, kind, peer_id, guild_id=guild_id, team_id=team_id
        )
        if isinstance(verdict := gate.screen(message, frozenset()), Admit):
            lists = verdict.tools or ToolLists()
            bound_id = peer_id.partition(":topic:")[0]
            route = snapshot.router.resolve(channel, account_id, kind, bound_id, guild_id, team_id)
            rights = Rights(allow_tools=lists.allow, deny_tools=lists.deny or ())
            yield kind == "dm", route.agent_id, route.session_key, rights


def _chats(
    config: Config, channel: str, account: Account
) -> Iterator[tuple[PeerKind, str, str | None, str | None]]:
    """The kind, peer, guild and team of every chat that the config names, and of one that it does not."""
    matches = [each.match for each in config.bindings if each.match.channel.strip().lower() == channel]
    service = channel_type(channel)
    rooms = [_STRANGER, *(each.peer.id for each in matches if each.peer and each.peer.kind != "dm")]
    guilds: dict[str | None, Iterable[str]] = {None: ()}
    if "guildId" in service.route_fields:
        guilds = dict.fromkeys([_STRANGER, *(each.guild_id for each in matches if each.guild_id)], ())
    guilds |= service.access(account).rooms.listed()
    for team_id in dict.fromkeys([None, *(each.team_id for each in matches)]):
        yield "dm", _STRANGER, None, team_id
        for guild_id, channels in guilds.items():
            yield from ((service.room_kind, room, guild_id, team_id) for room in (*rooms, *channels))


async def _runs_on_host(
    snapshot: Snapshot, channel: str, agent_id: str, session_key: str, rights: Rights
) -> bool | None:
    """Whether any command runs there unasked. None where no command runs there at all."""
    config, own = snapshot.config, agent_tools(snapshot.config, agent_id)
    try:
        info = (await snapshot.models.for_agent(agent_id)).info
        provider, model = info.provider, info.id
    except ModelError:
        provider, model = "", ""
    sandboxed = is_sandboxed(config, agent_id, session_key)
    policy = policy_for(config, agent_id, session_key, provider, model, sandboxed, "rw", rights)
    elevations = (config.tools.elevated.allow_from or {}, own.elevated.allow_from or {channel: ("*",)})
    anyone_elevates = (
        config.tools.elevated.enabled
        and own.elevated.enabled
        and all("*" in senders.get(channel, ()) for senders in elevations)
    )
    given = {key: value for key, value in msgspec.structs.asdict(own.exec).items() if value is not None}
    settings = msgspec.structs.replace(config.tools.exec, **given)
    if not policy.verdict("exec").allowed or (
        not anyone_elevates if sandboxed else settings.host == "sandbox"
    ):
        return None
    rules = await ApprovalsFile(config.paths.state_dir / "exec-approvals.json").rules_for(agent_id)
    target = Target("gateway", "full" if anyone_elevates else None)
    security, ask = strictness(settings, rules, target, Command(text="", cwd=None, env={}))
    return None if security == "deny" else security == "full" and ask != "always"

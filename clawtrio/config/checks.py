"""Advice on a config that is valid, but probably does not do what its writer wants."""

from collections.abc import Collection, Iterator, Mapping

from clawtrio.config.agents import agent_ids, default_agent_id, normalise_agent_id
from clawtrio.config.channel_accounts import DEFAULT_ACCOUNT, accounts
from clawtrio.config.channel_type import channel_type, channel_types, labels_with
from clawtrio.config.name_checks import check_names
from clawtrio.config.rooms import reaction_advice
from clawtrio.config.schema.channels import Account
from clawtrio.config.schema.root import Config
from clawtrio.config.schema.routing import Match
from clawtrio.config.typos import suggestion
from clawtrio.config.variables import unset_variable
from clawtrio.registry import CHANNELS

# Channel, account, peer, guild, team and roles, as the router compares them.
_Conditions = tuple[str, str, tuple[str, str] | None, str, str, frozenset[str]]


def advice(config: Config, paired: Mapping[tuple[str, str], Collection[str]] = {}) -> list[str]:
    """`paired` holds the senders that each channel and account has approved."""
    return [
        *_check_bindings(config),
        *_check_accidental_default(config),
        *_check_shared_sessions(config, paired),
        *_check_accounts(config),
        *_check_tts(config),
        *check_names(config),
    ]


def _check_tts(config: Config) -> Iterator[str]:
    tts = config.messages.tts
    if tts.provider in ("elevenlabs", "edge"):
        yield f'messages.tts.provider "{tts.provider}" is not supported. Use "piper", "openai" or "cli".'
    elif tts.provider == "cli" and not tts.cli:
        yield 'messages.tts.provider is "cli", but no command is given. Set messages.tts.cli.command.'


def _check_bindings(config: Config) -> Iterator[str]:
    known_agents = set(agent_ids(config))
    first_with: dict[_Conditions, int] = {}
    for index, binding in enumerate(config.bindings):
        conditions, setting = _conditions(binding.match), config.setting("bindings", index)
        first_with.setdefault(conditions, index)
        for_all_accounts = first_with.get((conditions[0], "*", *conditions[2:]))
        # Only among bindings that name a peer, guild or team does "*" rank with an exact account.
        rivals = [first_with[conditions], for_all_accounts if any(conditions[2:]) else None]
        winner = min(rival for rival in rivals if rival is not None)
        if name := unset_variable(binding.unset_part):
            yield f"{setting} needs the variable {name}. The accounts it covers wait until it is set."
            continue
        if normalise_agent_id(binding.agent_id) not in known_agents:
            yield (
                f'{setting} names the agent "{binding.agent_id}", which is not in '
                f"{config.setting('agents', 'list')}, so its messages are parked."
                + (suggestion(binding.agent_id, known_agents) or " Add the agent, or change the binding.")
                + " 'clawtrio queue retry --all' then delivers them."
            )
        if reason := _why_never_matches(config, binding.match):
            yield f"{setting} can never match: {reason}"
        elif winner != index:
            yield (
                f"{setting} can never match: {config.setting('bindings', winner)} comes first and "
                "takes its messages. Remove one of them."
            )
    yield from _check_missed_accounts(config, set(first_with))


def _check_missed_accounts(config: Config, written: set[_Conditions]) -> Iterator[str]:
    # Accounts that have a binding of their own are not reported as missed.
    bound_whole = {conditions[:2] for conditions in written if not any(conditions[2:])}
    for index, binding in enumerate(config.bindings):
        channel, _, *rest = _conditions(binding.match)
        running = accounts(config, channel)
        if (binding.match.account_id or "").strip() or DEFAULT_ACCOUNT not in running:
            continue
        missed = [
            name
            for name in running
            if (channel, name, *rest) not in written and (any(rest) or (channel, "*") not in bound_whole)
        ]
        if missed:
            yield (
                f"bindings[{index}] has no accountId, so it covers only the default {channel} account and "
                f'misses {", ".join(missed)}. Add accountId: "*" for all, or "default" to keep it so.'
            )


def _conditions(match: Match) -> _Conditions:
    return (
        match.channel.strip().lower(),
        (match.account_id or "").strip() or DEFAULT_ACCOUNT,
        (match.peer.kind, match.peer.id.strip()) if match.peer else None,
        (match.guild_id or "").strip(),
        (match.team_id or "").strip(),
        frozenset(match.roles),
    )


def _why_never_matches(config: Config, match: Match) -> str | None:
    channel = match.channel.strip().lower()
    if channel == "webchat":
        return None
    if channel not in CHANNELS:
        return f'clawtrio has no channel "{match.channel}".' + (
            suggestion(channel, set(CHANNELS)) or " Remove it."
        )
    fields = channel_type(channel).route_fields
    if (match.guild_id and "guildId" not in fields) or (match.roles and "roles" not in fields):
        return f"only {labels_with('guildId')} has guildId and roles. For a group, use peer."
    if match.team_id and "teamId" not in fields:
        return f"only {labels_with('teamId')} has teamId. Remove it."
    return _why_no_account(channel, match, accounts(config, channel)) or _why_no_peer(channel, match)


def _why_no_account(channel: str, match: Match, running: Mapping[str, Account]) -> str | None:
    account_id = (match.account_id or "").strip()
    if not running:
        return f"no {channel} account is set up and enabled. Add one with 'clawtrio onboard'."
    if account_id == "*" or (account_id or DEFAULT_ACCOUNT) in running:
        return None
    if not account_id:
        return (
            f"without accountId it covers only the account named default, and {channel} has "
            f'{", ".join(running)}. Add accountId: "*", or name one.'
        )
    reason = f'no enabled {channel} account is named "{account_id}" (there is: {", ".join(running)}).'
    if account_id.lstrip("+-").isdigit() or "@" in account_id:
        return f"{reason} accountId names one of your own accounts; a person or group goes in peer.id."
    return reason + suggestion(account_id, set(running))


def _why_no_peer(channel: str, match: Match) -> str | None:
    if match.peer is None or (peer_id := match.peer.id.strip()) == "*":
        return None
    if not peer_id:
        return "peer.id is blank. Give the chat's id."
    return channel_type(channel).peer_problem(match.peer.kind, peer_id)


def _check_accidental_default(config: Config) -> Iterator[str]:
    listed = config.agents.list
    default = default_agent_id(config)
    is_chosen = config.agents.defaults.system_agent.agent_id or any(entry.default for entry in listed)
    if not listed or default == "main" or is_chosen:
        return
    own = [b.match for b in config.bindings if normalise_agent_id(b.agent_id) == default]
    if own and all(match.peer or match.guild_id or match.team_id for match in own):
        yield (
            f'Agent "{default}" is bound to certain chats, but as the first in agents.list it also gets '
            "every unbound chat. Set default: true on the agent that should."
        )


def _check_shared_sessions(
    config: Config, paired: Mapping[tuple[str, str], Collection[str]]
) -> Iterator[str]:
    for index, binding in enumerate(config.bindings):
        peer = binding.match.peer
        if binding.session.dm_scope == "main" and (peer is None or peer.id.strip() == "*"):
            yield (
                f'bindings[{index}].session.dmScope is "main", so everyone who writes there shares one '
                "session: the agent can tell each what the others said."
            )
    if config.session.dm_scope != "main":
        return
    person_of = {
        entry.strip().lower(): name
        for name, linked in config.session.identity_links.items()
        for entry in linked
    }
    agent_of = {
        _conditions(binding.match): normalise_agent_id(binding.agent_id) for binding in config.bindings[::-1]
    }
    for channel in CHANNELS:
        for account_id, account in accounts(config, channel).items():
            people_by_agent: dict[str, set[str]] = {}
            senders = (*account.allow_from, *paired.get((channel, account_id), ()))
            for sender in senders if account.dm_policy != "disabled" else ():
                keys: list[_Conditions] = [
                    (channel, name, peer, "", "", frozenset())
                    for peer in (("dm", sender), ("dm", "*"), None)
                    for name in (account_id, "*")
                ]
                agent = next((agent_of[key] for key in keys if key in agent_of), default_agent_id(config))
                person = person_of.get(f"{channel}:{sender.lower()}") or person_of.get(sender.lower(), sender)
                people_by_agent.setdefault(agent, set()).add(person)
            if any(len(people) > 1 or "*" in people for people in people_by_agent.values()):
                yield (
                    f"Several people may write to the {channel} account {account_id}, and they share one "
                    "session: the agent can tell each what the others said. "
                    "Remove session.dmScope to give each their own."
                )


def _check_accounts(config: Config) -> Iterator[str]:
    by_prefix = {prefix: each for each in channel_types() for prefix in (each.name, *each.aliases)}
    for channel in channel_types():
        for account_id, account in channel.accounts(config).items():
            yield from channel.advice(account_id, account)
            yield from reaction_advice(channel.name, account_id, account.reaction_notifications)
            for entry in account.allow_from:
                prefix, colon, _ = channel.canonical_id(entry).lower().partition(":")
                if colon and (other := by_prefix.get(prefix)):
                    yield (
                        f'{channel.config_path(config, account_id)}.allowFrom holds "{entry}", an id on '
                        f"{other.label}, which admits nobody here. Move it there, or remove its prefix."
                    )


def needing_restart(running: Config, new: Config) -> list[str]:
    """The changed settings that a gateway reads only as it starts."""

    def read_once(config: Config) -> dict[str, object]:
        gateway = config.gateway
        return {
            "gateway.port": gateway.port,
            "gateway.auth": gateway.auth,
            "logging.level": config.logging.level,
        }

    return [key for key, value in read_once(running).items() if value != read_once(new)[key]]

"""`health`, `status`, `channels.status` and `system-presence`."""

from sqlite3 import Connection
from typing import Any, Literal

from clawtrio import __version__
from clawtrio.automation.heartbeat_plan import describe
from clawtrio.clock import now_ms
from clawtrio.config import default_agent_id
from clawtrio.config.channel_type import RouteField, channel_type, channel_types
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.connections.presence import PresenceEntry
from clawtrio.gateway.health import (
    AccountState,
    ChannelState,
    GatewayHealth,
    channel_states,
    gateway_health,
    recent_sessions,
)
from clawtrio.gateway.methods.catalog import ModelDefaults, model_defaults
from clawtrio.journal import inbox, outbox
from clawtrio.journal.records import CONTEXT
from clawtrio.protocol import Milliseconds, Params, Shape
from clawtrio.routing import canonical_key
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

RECENT_SESSIONS = 10


class ProbeParams(Params, frozen=True, kw_only=True):
    # Both are ignored: the answer always reports the accounts' live connections.
    probe: bool = False
    timeout_ms: Milliseconds | None = None


class SessionStatus(Shape, frozen=True, kw_only=True):
    agent_id: str
    key: str
    kind: str
    session_id: str
    updated_at: int
    age: int
    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int
    remaining_tokens: int | None
    percent_used: int | None
    model: str | None
    context_tokens: int | None
    flags: list[str]


class AgentSessions(Shape, frozen=True, kw_only=True):
    agent_id: str
    path: str
    count: int
    recent: list[SessionStatus]


class AllSessions(Shape, frozen=True, kw_only=True):
    paths: list[str]
    count: int
    defaults: ModelDefaults
    recent: list[SessionStatus]
    by_agent: list[AgentSessions]


class QueueStatus(Shape, frozen=True, kw_only=True):
    running: list[str]
    messages_waiting: int
    messages_parked: int
    replies_waiting: int
    replies_parked: int


class GatewayStatus(Shape, frozen=True, kw_only=True):
    version: str
    uptime_ms: int
    heartbeat: dict[str, Any]
    channel_summary: list[str]
    queued_system_events: list[str]
    sessions: AllSessions
    queue: QueueStatus


class SupportedChannel(Shape, frozen=True, kw_only=True):
    id: str
    label: str
    # "qr" if `web.login.start` links its accounts. None if they take a token in the config.
    login: Literal["qr"] | None
    # The optional parameters of `routing.explain` that mean something on it.
    route_fields: tuple[RouteField, ...]


class ChannelsStatus(Shape, frozen=True, kw_only=True):
    ts: int
    channel_order: list[str]
    channel_labels: dict[str, str]
    channel_detail_labels: dict[str, str]
    channel_system_images: dict[str, str]
    channel_meta: list[dict[str, str]]
    channels: dict[str, ChannelState]
    channel_accounts: dict[str, list[AccountState]]
    channel_default_account_id: dict[str, str]
    # Every channel that the gateway supports, with or without an account.
    channel_types: list[SupportedChannel]


async def health(call: ApiCall, params: ProbeParams) -> GatewayHealth:
    return await gateway_health(call.gateway)


async def system_presence(call: ApiCall, params: Params) -> list[PresenceEntry]:
    return call.api.presence.entries()


async def channels_status(call: ApiCall, params: ProbeParams) -> ChannelsStatus:
    channels = channel_states(call.gateway)
    labels = {channel: channel_type(channel).label for channel in channels}
    return ChannelsStatus(
        ts=now_ms(),
        channel_order=list(channels),
        channel_labels=labels,
        channel_detail_labels=labels,
        channel_system_images={},
        channel_meta=[
            {"id": channel, "label": label, "detailLabel": label} for channel, label in labels.items()
        ],
        channels=channels,
        channel_accounts={channel: list(state.accounts.values()) for channel, state in channels.items()},
        channel_default_account_id={channel: state.account_id for channel, state in channels.items()},
        channel_types=[
            SupportedChannel(
                id=each.name,
                label=each.label,
                login="qr" if each.login else None,
                route_fields=each.route_fields,
            )
            for each in channel_types()
        ],
    )


async def status(call: ApiCall, params: Params) -> GatewayStatus:
    config, agents = call.config, call.snapshot.agents
    defaults = await model_defaults(call.snapshot, default_agent_id(config))
    stored = await call.gateway.queue.read(recent_sessions, agents, RECENT_SESSIONS)
    messages, replies, system_events = await call.gateway.queue.read(
        _queue_counts, canonical_key(config, "main")
    )
    by_agent = [
        AgentSessions(
            agent_id=agent_id,
            path=agents[agent_id].sessions_file_setting,
            count=count,
            recent=[_session(agent_id, key, entry, defaults) for key, entry in newest],
        )
        for agent_id, (count, newest) in stored.items()
    ]
    recent = sorted((row for each in by_agent for row in each.recent), key=lambda row: row.age)
    heartbeats = {agent_id: describe(config, agent_id) for agent_id in agents}
    lanes = [lane for lane in call.gateway.lanes.active() if lane.running]
    running = sum(len(lane.running) for lane in lanes)
    return GatewayStatus(
        version=__version__,
        uptime_ms=call.gateway.uptime_ms,
        heartbeat={
            "defaultAgentId": default_agent_id(config),
            "agents": [
                {
                    "agentId": agent_id,
                    "enabled": heartbeat.enabled,
                    "every": heartbeat.every,
                    "everyMs": heartbeat.every_ms,
                }
                for agent_id, heartbeat in heartbeats.items()
            ],
        },
        channel_summary=[
            f"{channel_type(channel).label} {account.account_id}: {account.state}"
            + (f" ({account.last_error})" if account.last_error else "")
            for channel, state in channel_states(call.gateway).items()
            for account in state.accounts.values()
        ],
        queued_system_events=system_events,
        sessions=AllSessions(
            paths=list(dict.fromkeys(each.path for each in by_agent)),
            count=sum(each.count for each in by_agent),
            defaults=defaults,
            recent=recent[:RECENT_SESSIONS],
            by_agent=by_agent,
        ),
        queue=QueueStatus(
            running=[lane.session_key for lane in lanes],
            messages_waiting=max(0, messages.get("queued", 0) + messages.get("urgent", 0) - running),
            messages_parked=messages.get("parked", 0),
            replies_waiting=replies.get("waiting", 0),
            replies_parked=replies.get("parked", 0),
        ),
    )


def _queue_counts(db: Connection, main_key: str) -> tuple[dict[str, int], dict[str, int], list[str]]:
    system_events = [row.work.text for row in inbox.in_state(db, main_key, CONTEXT) if not row.work.message]
    return inbox.count_by_state(db), outbox.count_by_state(db), system_events


def _session(agent_id: str, key: str, entry: SessionEntry, defaults: ModelDefaults) -> SessionStatus:
    used, window = entry.total_tokens or 0, entry.context_tokens or defaults.context_tokens
    levels = {"think": entry.thinking_level, "verbose": entry.verbose_level, "id": entry.session_id}
    return SessionStatus(
        agent_id=agent_id,
        key=key,
        kind=SessionKey.parse(key).listed_kind,
        session_id=entry.session_id,
        updated_at=entry.updated_at,
        age=now_ms() - entry.updated_at,
        input_tokens=entry.input_tokens,
        output_tokens=entry.output_tokens,
        total_tokens=used,
        remaining_tokens=max(0, window - used) if window else None,
        percent_used=round(100 * used / window) if window else None,
        model=entry.model or defaults.model,
        context_tokens=window,
        flags=[f"{name}:{value}" for name, value in levels.items() if value],
    )

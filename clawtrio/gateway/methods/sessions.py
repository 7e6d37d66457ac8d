"""The session index: `sessions.list`, `.resolve`, `.patch`, `.reset` and `.delete`."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Annotated, Any, cast, get_args

import msgspec
import trio
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from clawtrio.clock import now_ms
from clawtrio.config import Agent
from clawtrio.conversation import ThinkingLevel, ToolResultMessage, text_of
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.methods.catalog import ModelDefaults, model_defaults
from clawtrio.gateway.methods.transcripts import (
    latest_shown,
    transcript_path,
)
from clawtrio.gateway.params import one_of
from clawtrio.journal import inbox, session_index
from clawtrio.journal.records import Outcome
from clawtrio.ports import ModelError
from clawtrio.protocol import Name, Params, Shape
from clawtrio.recall.ended import describe
from clawtrio.routing import canonical_key
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.turn.commands.parse import LEVELS
from clawtrio.runtime.turn.session import Session
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry, begin_session
from clawtrio.tools.exec.approvals_file import Ask, Security
from clawtrio.tools.exec.gate import Host

MAX_LISTED = 2000
MAX_LABEL_CHARS = 64
MAX_PREVIEW_CHARS = 240
STOPPING_SECONDS = 10

_CHOICES = {
    "thinking_level": LEVELS["think"],
    "verbose_level": LEVELS["verbose"],
    "elevated_level": LEVELS["elevated"],
    "response_usage": ("off", "tokens", "full", "on"),
    "send_policy": ("allow", "deny"),
    "group_activation": ("mention", "always"),
    "reasoning_level": ("off", "on", "stream"),
    "exec_host": get_args(Host),
    "exec_security": get_args(Security),
    "exec_ask": get_args(Ask),
}
_KEPT_BY_RESET = (*_CHOICES, "provider_override", "model_override", "model", "context_tokens")

_Change = str | UnsetType | None
_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class SessionListParams(Params, frozen=True, kw_only=True):
    limit: _Positive | None = None
    active_minutes: _Positive | None = None
    agent_id: str | None = None
    label: str | None = None
    spawned_by: str | None = None
    search: str | None = None
    include_global: bool = False
    include_unknown: bool = False
    include_derived_titles: bool = False
    include_last_message: bool = False


class ResolveParams(Params, frozen=True, kw_only=True):
    key: str | None = None
    session_id: str | None = None
    label: str | None = None
    agent_id: str | None = None
    spawned_by: str | None = None
    include_global: bool = False
    include_unknown: bool = False


class KeyParams(Params, frozen=True, kw_only=True):
    key: Name


class PatchParams(KeyParams, frozen=True, kw_only=True):
    label: _Change = UNSET
    model: _Change = UNSET
    spawned_by: _Change = UNSET
    thinking_level: _Change = UNSET
    verbose_level: _Change = UNSET
    reasoning_level: _Change = UNSET
    elevated_level: _Change = UNSET
    response_usage: _Change = UNSET
    send_policy: _Change = UNSET
    group_activation: _Change = UNSET
    exec_host: _Change = UNSET
    exec_security: _Change = UNSET
    exec_ask: _Change = UNSET
    exec_node: _Change = UNSET


class DeleteParams(KeyParams, frozen=True, kw_only=True):
    delete_transcript: bool = True


class SessionList(Shape, frozen=True, kw_only=True):
    ts: int
    path: str
    count: int
    defaults: ModelDefaults
    # Each is a SessionEntry with its `key` and `kind`.
    sessions: list[dict[str, Any]]


class ResolvedKey(Shape, frozen=True, kw_only=True):
    ok: bool
    key: str


class ChangedSession(ResolvedKey, frozen=True, kw_only=True):
    path: str
    entry: SessionEntry


class DeletedSession(ResolvedKey, frozen=True, kw_only=True):
    deleted: bool
    files: list[str]
    # Clawdbot's clients read this. Nothing is archived.
    archived: tuple[str, ...] = ()


async def sessions_list(call: ApiCall, params: SessionListParams) -> SessionList:
    agents = _agents(call, params.agent_id)
    defaults = await model_defaults(call.snapshot, next(iter(agents)))
    found = await call.gateway.queue.read(_matching, agents, params)
    rows = await trio.to_thread.run_sync(
        lambda: [_row(agents[agent_id], key, entry, params) for agent_id, key, entry in found]
    )
    paths = {agent.sessions_file_setting for agent in agents.values()}
    path = paths.pop() if len(paths) == 1 else "(multiple)"
    return SessionList(ts=now_ms(), path=path, count=len(rows), defaults=defaults, sessions=rows)


async def sessions_resolve(call: ApiCall, params: ResolveParams) -> ResolvedKey:
    given = {"key": params.key, "sessionId": params.session_id, "label": params.label}
    named = [(field, value.strip()) for field, value in given.items() if value and value.strip()]
    if len(named) != 1:
        raise UserError("Give exactly one of key, sessionId and label.")
    return ResolvedKey(ok=True, key=await find_session(call, *named[0], params.agent_id, params.spawned_by))


async def find_session(
    call: ApiCall, field: str, value: str, agent_id: str | None, spawned_by: str | None = None
) -> str:
    wanted = canonical_key(call.config, value, agent_id) if field == "key" else value

    def search(db: Connection, agent_ids: Iterable[str]) -> list[str]:
        return [
            key
            for agent in agent_ids
            for key, entry in session_index.newest(db, agent)
            if {"key": key, "sessionId": entry.session_id, "label": entry.label}[field] == wanted
            and spawned_by in (None, entry.spawned_by)
        ]

    keys = await call.gateway.queue.read(search, _agents(call, agent_id))
    if len(keys) != 1:
        raise UserError(f"{'Multiple sessions' if keys else 'No session'} found with {field}: {value}")
    return keys[0]


async def sessions_patch(call: ApiCall, params: PatchParams) -> ChangedSession:
    snapshot = call.snapshot
    key = call.session_key(params.key)
    changes: dict[str, str | None] = {}
    for field, wire_name in zip(
        PatchParams.__struct_fields__, PatchParams.__struct_encode_fields__, strict=True
    ):
        if field == "key" or (value := getattr(params, field)) is UNSET:
            continue
        if value is not None and field in _CHOICES:
            value = one_of(wire_name, value, _CHOICES[field])
        changes[field] = (value or "").strip() or None
    if len(changes.get("label") or "") > MAX_LABEL_CHARS:
        raise UserError(f"invalid label: use at most {MAX_LABEL_CHARS} characters")
    if "model" in changes or changes.get("thinking_level"):
        entry = await call.gateway.queue.transact(
            Transaction.current_entry, key.agent_id, key.text, sync=False
        )
        session = Session(snapshot, key, entry)
        try:
            if "model" in changes:
                session = await session.set_model(changes.pop("model"))
                changes |= session.model_fields
            if level := changes.get("thinking_level"):
                changes["thinking_level"] = await session.thinking_to_store(cast(ThinkingLevel, level))
        except ModelError as error:
            raise UserError(str(error)) from None
    entry = await call.gateway.queue.transact(_patch, key, changes)
    return ChangedSession(
        ok=True, key=key.text, path=snapshot.agents[key.agent_id].sessions_file_setting, entry=entry
    )


async def sessions_reset(call: ApiCall, params: KeyParams) -> ChangedSession:
    key = call.session_key(params.key)
    entry, stopped = await call.gateway.queue.transact(_reset, key)
    # A stopped turn still writes its last lines, and the ended conversation is whole only after them.
    with trio.move_on_after(STOPPING_SECONDS):
        while lane := call.gateway.lanes.of(key.text):
            if stopped.isdisjoint(work.id for work in lane.running):
                break
            await trio.sleep(0.05)
    if call.member:
        # The stored entry names the last chat, which may be a former holder's.
        return ChangedSession(
            ok=True, key=key.text, path="", entry=SessionEntry(entry.session_id, entry.updated_at)
        )
    path = call.snapshot.agents[key.agent_id].sessions_file_setting
    return ChangedSession(ok=True, key=key.text, path=path, entry=entry)


async def sessions_delete(call: ApiCall, params: DeleteParams) -> DeletedSession:
    key = call.session_key(params.key)
    if not may_delete(call, key):
        raise UserError(f"Cannot delete the main session ({key}).")
    entry = await call.gateway.queue.transact(Transaction.entry, key.agent_id, key.text, sync=False)
    await call.gateway.queue.stop(key.text)
    files = []
    if params.delete_transcript:
        files = await call.gateway.removal().delete_session(key.text)
    else:
        await call.gateway.removal().delete_entry(key)
    return DeletedSession(ok=True, key=key.text, deleted=entry is not None, files=files)


def may_delete(call: ApiCall, key: SessionKey) -> bool:
    """A member may not, since their session's ended conversations can be a former holder's."""
    return not call.member and key.text != canonical_key(call.config, "main")


def _agents(call: ApiCall, agent_id: str | None) -> dict[str, Agent]:
    agents = call.snapshot.agents
    if not agent_id:
        return agents
    only = call.session_key("main", agent_id).agent_id
    return {only: agents[only]}


def _matching(
    db: Connection, agent_ids: Iterable[str], params: SessionListParams
) -> list[tuple[str, str, SessionEntry]]:
    since = now_ms() - params.active_minutes * 60_000 if params.active_minutes else 0
    limit, search = min(params.limit or MAX_LISTED, MAX_LISTED), (params.search or "").strip().casefold()
    hidden = {"global": not params.include_global, "unknown": not params.include_unknown}
    filtered = search or params.label or params.spawned_by
    found = [
        (agent_id, key, entry)
        for agent_id in agent_ids
        for key, entry in session_index.newest(db, agent_id, -1 if filtered else limit + len(hidden), since)
        if not hidden.get(key)
        and params.label in (None, entry.label)
        and params.spawned_by in (None, entry.spawned_by)
        and any(
            search in text.casefold()
            for text in (key, entry.session_id, entry.label, entry.display_name, entry.subject)
            if text
        )
    ]
    return sorted(found, key=lambda each: -each[2].updated_at)[:limit]


def _row(agent: Agent, key: str, entry: SessionEntry, params: SessionListParams) -> dict[str, Any]:
    path = transcript_path(agent, key, entry)
    row = {"key": key, "kind": SessionKey.parse(key).listed_kind, **msgspec.to_builtins(entry)}
    if name := entry.display_name or entry.label:
        row["displayName"] = name
    if entry.model_override:
        row |= {
            "model": entry.model_override,
            "modelProvider": entry.provider_override or entry.model_provider,
        }
    if params.include_derived_titles:
        said = describe(path)
        title = said.title if said else entry.session_id[:8]
        row["derivedTitle"] = entry.display_name or entry.subject or title
    if params.include_last_message:
        texts = (
            text_of(each) for each in latest_shown(path, 10)[::-1] if not isinstance(each, ToolResultMessage)
        )
        if last := next(filter(None, texts), None):
            row["lastMessagePreview"] = last[:MAX_PREVIEW_CHARS]
    return row


def _patch(tx: Transaction, key: SessionKey, changes: dict[str, str | None]) -> SessionEntry:
    if label := changes.get("label"):
        others = session_index.newest(tx.db, key.agent_id)
        if any(entry.label == label and other != key.text for other, entry in others):
            raise UserError(f"label already in use: {label}")
    # An expired session is reset first, or the next message would reset it and discard the change.
    entry = tx.current_entry(key.agent_id, key.text)
    entry = replace(entry, updated_at=tx.now, **changes)
    tx.put_entry(key.agent_id, key.text, entry)
    return entry


def _reset(tx: Transaction, key: SessionKey) -> tuple[SessionEntry, set[str]]:
    """Also gives the ids of the turn that it stopped. Messages that wait are answered in the new session."""
    running = [row.work for row in inbox.in_state(tx.db, key.text, "queued") if row.pin]
    for work in running:
        tx.finish([work], Outcome("stopped", ended_at=tx.now))
    old = tx.entry(key.agent_id, key.text)
    kept = {field: getattr(old, field) for field in _KEPT_BY_RESET} if old else {}
    entry = replace(begin_session(old, tx.now), input_tokens=0, output_tokens=0, total_tokens=0, **kept)
    tx.put_entry(key.agent_id, key.text, entry)
    return entry, {work.id for work in running}

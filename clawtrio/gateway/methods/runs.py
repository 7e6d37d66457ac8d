"""Turns: `agent`, `agent.wait`, `chat.send` and `chat.abort`.

A run is in the journal before it is acknowledged, so its idempotency key holds across a restart.
"""

from sqlite3 import Connection
from typing import Annotated, Literal

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.clock import now_ms
from clawtrio.conversation import ChatFile
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.auth.scopes import APPROVALS
from clawtrio.gateway.chat_view.items import Reader
from clawtrio.gateway.connections.relay import RUN_PREFIX
from clawtrio.gateway.methods.files import UploadedFile, take_uploads
from clawtrio.gateway.methods.sessions import find_session
from clawtrio.gateway.params import thinking_level, with_images
from clawtrio.journal import inbox, session_index
from clawtrio.journal.records import Options, Outcome, Work
from clawtrio.messages import Address, Rights
from clawtrio.protocol import ApiError, Milliseconds, Name, Params, Shape
from clawtrio.runtime.turn.commands.parse import interpret
from clawtrio.session_key import SessionKey

MAX_WAITING_OF_A_MEMBER = 50


class ImageAttachment(msgspec.Struct, frozen=True):
    content: str


class MessageParams(Params, frozen=True, kw_only=True):
    message: str
    idempotency_key: Name
    thinking: str | None = None
    deliver: bool = False
    attachments: tuple[ImageAttachment, ...] = ()
    files: tuple[UploadedFile, ...] = ()


class ChatSendParams(MessageParams, frozen=True, kw_only=True):
    session_key: Name
    timeout_ms: Milliseconds | None = None
    wait: bool = False


class AgentRunParams(MessageParams, frozen=True, kw_only=True):
    agent_id: str | None = None
    session_key: str | None = None
    session_id: str | None = None
    to: str | None = None
    reply_to: str | None = None
    channel: str | None = None
    reply_channel: str | None = None
    account_id: str | None = None
    reply_account_id: str | None = None
    thread_id: str | int | None = None
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None
    extra_system_prompt: str | None = None
    label: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    spawned_by: str | None = None
    # Clawdbot's clients send these for its own scheduler. They are ignored.
    lane: str | None = None
    group_id: str | None = None
    group_channel: str | None = None
    group_space: str | None = None


class WaitParams(Params, frozen=True, kw_only=True):
    run_id: Name
    timeout_ms: Milliseconds = 30_000


class AbortParams(Params, frozen=True, kw_only=True):
    session_key: Name
    run_id: Name | None = None


class RunState(Shape, frozen=True, kw_only=True):
    run_id: str
    status: Literal["accepted", "started", "in_flight", "ok", "error", "timeout"]
    accepted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    error: str | None = None
    files: tuple[ChatFile, ...] = ()


class ReplyPayload(Shape, frozen=True, kw_only=True):
    text: str
    media_url: str | None
    media_urls: tuple[str, ...] = ()
    files: tuple[ChatFile, ...] = ()


class AgentMeta(Shape, frozen=True, kw_only=True):
    session_id: str | None
    provider: str | None
    model: str | None
    usage: dict[str, int]


class RunMeta(Shape, frozen=True, kw_only=True):
    duration_ms: int
    agent_meta: AgentMeta
    aborted: bool
    notice: str | None = None


class AgentResult(Shape, frozen=True, kw_only=True):
    payloads: list[ReplyPayload]
    meta: RunMeta


class CompletedRun(Shape, frozen=True, kw_only=True):
    run_id: str
    status: Literal["ok"]
    summary: str
    result: AgentResult


class AbortResult(Shape, frozen=True, kw_only=True):
    ok: bool
    aborted: bool
    run_ids: list[str]


async def agent(call: ApiCall, params: AgentRunParams) -> CompletedRun:
    run_id = params.idempotency_key
    known, outcome = await call.gateway.queue.read(_look_up, RUN_PREFIX + run_id)
    if not outcome:
        if not known:
            await call.gateway.queue.submit(await _agent_work(call, params))
        call.reply_early(RunState(run_id=run_id, status="accepted", accepted_at=now_ms()))
        with call.while_connected():
            outcome = await call.gateway.queue.outcome(RUN_PREFIX + run_id)
    return completed(run_id, outcome)


async def chat_send(call: ApiCall, params: ChatSendParams) -> RunState:
    run_id = _run_id(call, params)
    known, outcome = await call.gateway.queue.read(_look_up, RUN_PREFIX + run_id)
    if outcome:
        if call.member and outcome.status == "error" and not outcome.over_budget:
            outcome = msgspec.structs.replace(outcome, text=Reader(call.member.person).failure(outcome.text))
        return _ended(run_id, outcome)
    if not known:
        key = call.session_key(params.session_key)
        if call.member:
            await _check_members_message(call, params, key)
        seconds = params.timeout_ms / 1000 if params.timeout_ms else None
        options = Options(
            thinking=thinking_level(params.thinking), timeout_seconds=seconds, waits=params.wait
        )
        to = await _last_chat(call, key) if params.deliver else None
        work = await _work(call, params, key, options, to)
        # To the owner's clients, a member's `main` must not pass for the main session.
        call.api.relay.remember_key(work.id, key.text if call.member else params.session_key)
        known = not await call.gateway.queue.submit(work)
    return RunState(run_id=run_id, status="in_flight" if known else "started")


async def agent_wait(call: ApiCall, params: WaitParams) -> RunState:
    # A webhook's run has no prefix.
    is_bare, _ = await call.gateway.queue.read(_look_up, params.run_id)
    work_id = params.run_id if is_bare else RUN_PREFIX + params.run_id
    with call.while_connected(), trio.move_on_after(params.timeout_ms / 1000):
        return _ended(params.run_id, await call.gateway.queue.outcome(work_id))
    return RunState(run_id=params.run_id, status="timeout")


async def chat_abort(call: ApiCall, params: AbortParams) -> AbortResult:
    key = call.session_key(params.session_key).text
    if params.run_id:
        stopped = await call.gateway.queue.stop(key, only=RUN_PREFIX + params.run_id, keeps=True)
        stopped = stopped or await call.gateway.queue.stop(key, only=params.run_id, keeps=True)
    else:
        stopped = await call.gateway.queue.stop(key, keeps=True)
    return AbortResult(
        ok=True, aborted=bool(stopped), run_ids=[work.id.removeprefix(RUN_PREFIX) for work in stopped]
    )


def completed(run_id: str, outcome: Outcome) -> CompletedRun:
    """Raises ApiError for a run that failed."""
    if outcome.status == "error":
        payload = {"runId": run_id, "status": "error", "summary": outcome.text}
        raise ApiError(outcome.text, "UNAVAILABLE", payload=payload)
    used, stopped = outcome.usage, outcome.status == "stopped"
    usage = {
        "input": used.input,
        "output": used.output,
        "cacheRead": used.cache_read,
        "cacheWrite": used.cache_write,
    }
    meta = RunMeta(
        duration_ms=outcome.ended_at - (outcome.started_at or outcome.ended_at),
        agent_meta=AgentMeta(
            session_id=outcome.session_id,
            provider=outcome.provider,
            model=outcome.model,
            usage={**usage, "total": sum(usage.values())},
        ),
        aborted=stopped,
        notice=outcome.notice,
    )
    reply = ReplyPayload(
        text=outcome.text,
        media_url=next(iter(outcome.media), None),
        media_urls=outcome.media,
        files=outcome.files,
    )
    result = AgentResult(
        payloads=[reply] if outcome.text or outcome.media or outcome.files else [], meta=meta
    )
    return CompletedRun(
        run_id=run_id, status="ok", summary="aborted" if stopped else "completed", result=result
    )


async def _check_members_message(call: ApiCall, params: ChatSendParams, key: SessionKey) -> None:
    # The session's last chat may be a former holder's, and a timeout would outrank the agent's.
    if params.deliver or params.timeout_ms:
        raise UserError("This link cannot set deliver or timeoutMs. Send the message without them.")
    work = Work("", key.agent_id, key.text, "api", "", rights=call.rights)
    if call.gateway.lanes.exceeds_sender_limit(work):
        raise UserError("Too many of your chats wait for an answer. Wait for one, or stop it.")
    if await call.gateway.queue.read(inbox.count, key.text, "queued") >= MAX_WAITING_OF_A_MEMBER:
        raise UserError("Too many messages wait in this chat. Wait for an answer, or press Stop.")


def _run_id(call: ApiCall, params: MessageParams) -> str:
    """A member's ids are apart from everyone else's, so that they can neither probe nor take one."""
    return (
        f"{member.person.home}:{params.idempotency_key}"
        if (member := call.member)
        else params.idempotency_key
    )


def _look_up(db: Connection, work_id: str) -> tuple[bool, Outcome | None]:
    outcome = inbox.outcome(db, work_id)
    return bool(outcome or inbox.find(db, work_id)), outcome


def _ended(run_id: str, outcome: Outcome) -> RunState:
    error = {"ok": None, "error": outcome.text, "stopped": "aborted"}[outcome.status]
    return RunState(
        run_id=run_id,
        status="ok" if error is None else "error",
        started_at=outcome.started_at or outcome.ended_at,
        ended_at=outcome.ended_at,
        error=error,
        files=outcome.files,
    )


async def _agent_work(call: ApiCall, params: AgentRunParams) -> Work:
    given_key = params.session_key
    if params.session_id and not given_key:
        given_key = await find_session(call, "sessionId", params.session_id, params.agent_id)
    if given_key or params.deliver:
        key = call.session_key(given_key or "main", params.agent_id)
    else:
        key = call.own_session(params.agent_id)
    to = None
    if params.deliver:
        channel = params.reply_channel or params.channel
        if target := params.reply_to or params.to:
            thread = None if params.thread_id is None else str(params.thread_id)
            account_id = params.reply_account_id or params.account_id
            to = call.snapshot.address(None if channel == "last" else channel, target, account_id, thread)
        elif not (to := await _last_chat(call, key)):
            raise UserError("This session has no chat to deliver to. Name one with 'to' and 'channel'.")
    options = Options(
        thinking=thinking_level(params.thinking),
        timeout_seconds=params.timeout or None,
        extra_prompt=params.extra_system_prompt,
        label=params.label,
        spawned_by=params.spawned_by,
    )
    work = await _work(call, params, key, options, to)
    call.api.relay.remember_key(work.id, given_key or key.text)
    return work


async def _last_chat(call: ApiCall, key: SessionKey) -> Address | None:
    entry = await call.gateway.queue.read(session_index.get, key.agent_id, key.text)
    to = entry.last_address if entry else None
    return to if to and (to.channel, to.account_id) in call.snapshot.accounts else None


async def _rights_in(call: ApiCall, key: SessionKey) -> Rights:
    """A separate chat stays in its maker's folder, also once the agent has another holder."""
    if call.member or not (key.thread and call.snapshot.household.is_main(key)):
        return call.rights
    entry = await call.gateway.queue.read(session_index.get, key.agent_id, key.text)
    return replace(call.rights, home=entry.home) if entry and entry.home else call.rights


async def _work(
    call: ApiCall, params: MessageParams, key: SessionKey, options: Options, to: Address | None
) -> Work:
    if not (params.message.strip() or params.attachments or params.files):
        raise UserError("The message is empty. Give text or an attachment.")
    work = Work(
        RUN_PREFIX + _run_id(call, params),
        key.agent_id,
        key.text,
        "api",
        params.message,
        reply_to=to,
        rights=await _rights_in(call, key),
        options=options,
    )
    work = await with_images(call.snapshot.household, work, [each.content for each in params.attachments])
    if not call.member or call.member.may_command:
        bare_words = isinstance(params, ChatSendParams) and not params.files
        work = interpret(call.config, work, bare_words=bare_words)
    if params.files:
        if work.command:
            raise UserError(f"/{work.command.name} takes no files. Send them in a message of their own.")
        work = msgspec.structs.replace(work, uploads=await take_uploads(call, key, params.files))
    if work.command and work.command.name == "approve" and APPROVALS not in call.connection.effective_scopes:
        raise ApiError(f"missing scope: {APPROVALS}")
    return work

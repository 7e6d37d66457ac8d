"""Webhooks. A request is answered only once its work is in the inbox.

Its words may be a third party's, as in a forwarded mail, so its turn has a guest's rights and stays in
sessions whose names begin with `hook:`. Any other session gets only the answer, as a quoted note.
"""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from clawtrio.automation.jobs import AgentTurn, Part, WakeMode
from clawtrio.automation.system_events import (
    HOOK_RIGHTS,
    MAX_WAITING,
    SYSTEM_TURN_PROMPT,
    Busy,
    hook_wake_session,
    new_id,
    system_turn,
)
from clawtrio.automation.targets import Target, addressed, target
from clawtrio.automation.templates import Delivered, render
from clawtrio.automation.turns import turn_options
from clawtrio.config import Config, agent_id_or_default, agent_ids, normalise_agent_id, required
from clawtrio.config.schema.automation import HookMapping
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import Work
from clawtrio.routing import canonical_key
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.session_key import SessionKey

T = TypeVar("T")
Short = Annotated[str, msgspec.Meta(max_length=200)]


class NoSuchHook(UserError):
    pass


class Unsupported(UserError):
    pass


class Wake(Part, frozen=True):
    text: str = ""
    mode: WakeMode = "now"
    agent_id: Short | None = None


class Task(Part, frozen=True):
    message: str = ""
    name: str = "Hook"
    agent_id: Short | None = None
    session_key: Short | None = None
    wake_mode: WakeMode = "now"
    deliver: bool = True
    channel: Short | None = None
    to: Short | int | None = None
    model: Short | None = None
    thinking: Short | None = None
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None


def action_for(config: Config, request: Delivered) -> Wake | Task:
    """Its `agent_id` names an agent that hooks may reach."""
    action, allowed = _action(config, request), config.hooks.allowed_agent_ids
    agent_id = agent_id_or_default(config, action.agent_id)
    if allowed is not None and "*" not in allowed and agent_id not in map(normalise_agent_id, allowed):
        raise UserError(f"The agent {agent_id} is not in hooks.allowedAgentIds.")
    if agent_id not in agent_ids(config):
        raise UserError(f"There is no agent {agent_id}. Correct agentId, or leave it out.")
    return replace(action, agent_id=agent_id)


def _action(config: Config, request: Delivered) -> Wake | Task:
    def check_chosen_key() -> None:
        if not config.hooks.allow_request_session_key:
            raise UserError("A request may not choose its sessionKey (hooks.allowRequestSessionKey).")

    if request.path == "wake":
        return _read(request.payload, Wake)
    if request.path == "agent":
        if (task := _read(request.payload, Task)).session_key:
            check_chosen_key()
        return task
    for number, mapping in enumerate(config.hooks.mappings):
        if _matches(mapping, request):
            if mapping.transform:
                raise Unsupported(
                    f"hooks.mappings[{number}].transform is JavaScript, which clawtrio does not run. "
                    "Replace it with messageTemplate or textTemplate."
                )
            if "{{" in (mapping.session_key or ""):
                check_chosen_key()
            return _mapped(mapping, request)
    raise NoSuchHook


async def start(queue: WorkQueue, task: Task) -> str:
    """Returns the run's id."""
    if not task.message.strip():
        raise UserError("message required")
    run_id = new_id()
    await queue.transact(_enqueue, task, run_id)
    return run_id


def _matches(mapping: HookMapping, request: Delivered) -> bool:
    source = request.payload.get("source") if isinstance(request.payload, dict) else None
    path = (mapping.match.path or "").strip("/")
    return path in ("", request.path) and (not mapping.match.source or mapping.match.source == source)


def _mapped(mapping: HookMapping, request: Delivered) -> Wake | Task:
    def filled(template: str | None) -> str | None:
        return render(required(template) or "", request) or None

    if mapping.action == "wake":
        return Wake(filled(mapping.text_template) or "", mapping.wake_mode, mapping.agent_id)
    fields = {
        "message": filled(mapping.message_template),
        "name": filled(mapping.name),
        "agentId": mapping.agent_id,
        "sessionKey": filled(mapping.session_key),
        "wakeMode": mapping.wake_mode,
        "deliver": mapping.deliver,
        "channel": mapping.channel,
        "to": filled(mapping.to),
        "model": filled(mapping.model),
        "thinking": filled(mapping.thinking),
        "timeoutSeconds": mapping.timeout_seconds,
    }
    return _read(fields, Task)


def _read(payload: Any, kind: type[T]) -> T:
    if not isinstance(payload, dict):
        raise UserError("The body must be a JSON object.")
    try:
        given = {key: value for key, value in payload.items() if value not in (None, "")}
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(str(error)[:200]) from None


def _enqueue(tx: Transaction, task: Task, run_id: str) -> None:
    config = tx.snapshot.config
    agent_id = agent_id_or_default(config, task.agent_id)
    main = canonical_key(config, "main", agent_id)
    asked = SessionKey.parse("-".join((task.session_key or "").lower().split()))
    name = asked.name if asked.agent_id == agent_id else asked.text
    key = canonical_key(config, f"hook:{name.removeprefix('hook:') or run_id}", agent_id)
    prefixes = config.hooks.allowed_session_key_prefixes
    if (
        task.session_key
        and prefixes
        and not SessionKey.parse(key).name.startswith(tuple(map(str.lower, prefixes)))
    ):
        raise UserError("That sessionKey begins with none of hooks.allowedSessionKeyPrefixes.")
    if key == hook_wake_session(agent_id):
        raise UserError("That sessionKey is kept for wakes. Choose another.")
    if inbox.count_under(tx.db, SessionKey.of(agent_id, "hook").text, "queued") >= MAX_WAITING:
        raise Busy(f"{MAX_WAITING} hooks are waiting for their turn. Try again later.")
    to = target(tx, agent_id, task.channel, str(task.to or "")) if task.deliver else Target()
    label = " ".join(task.name[:100].split()) or "Hook"
    report = notes.note(
        f"{notes.RESULT}{run_id}/report", main, f"The answer to the webhook {notes.quoted(label)}: "
    )
    if task.wake_mode == "now" and not (to.address or to.parks):
        report = system_turn(tx, f"{run_id}/report", hook_wake_session(agent_id), "hook", HOOK_RIGHTS)
        report = replace(report, text=f"{SYSTEM_TURN_PROMPT}\nSystem: Hook {label}: ", due_at=tx.now)
    options = turn_options(AgentTurn(task.message, task.model, task.thinking, task.timeout_seconds))
    text = f"[hook: {label}] {task.message.strip()}"
    work = Work(run_id, agent_id, key, "hook", text, rights=HOOK_RIGHTS, options=options, then=report)
    tx.enqueue(addressed(work, to, report.session_key))

"""System events: shown with a session's next turn, or given one of their own. All run in a transaction."""

import logging
import uuid

from msgspec.structs import replace

from clawtrio.automation.targets import heartbeat_target
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import CONTEXT, Options, Outcome, Work
from clawtrio.messages import Origin, Rights
from clawtrio.routing import agent_of_key
from clawtrio.runtime.queue.transaction import MAX_CONTEXT, Transaction
from clawtrio.runtime.turn.user_message import MAX_CONTEXT_CHARS

log = logging.getLogger(__name__)

WAKE_PREFIX = "wake/"
HEARTBEAT_PREFIX = "heartbeat/"
# How many turns of one session, or of all hooks together, may wait before a caller is told to slow down.
MAX_WAITING = 200
SYSTEM_TURN_PROMPT = (
    "Act on the System lines here, and pass on what the user should know. If nothing, say NO_REPLY."
)


class Busy(UserError):
    """Nothing was stored; the same request may be sent again later."""


def new_id() -> str:
    return str(uuid.uuid4())


def context_work(work_id: str, session_key: str, text: str) -> Work:
    return Work(work_id, agent_of_key(session_key), session_key, "system", text, handling=CONTEXT)


def system_turn(tx: Transaction, work_id: str, session_key: str, origin: Origin, rights: Rights) -> Work:
    """A turn that answers to the heartbeat's chat. The caller gives it its text."""
    try:
        to = heartbeat_target(tx, session_key)
    except UserError as error:
        log.warning("heartbeat.target cannot be used, so the answer stays in %s. %s", session_key, error)
        to = None
    work = Work(work_id, agent_of_key(session_key), session_key, origin, SYSTEM_TURN_PROMPT, rights=rights)
    return replace(work, reply_to=to, options=Options(unattended=True))


def enqueue_before_heartbeats(tx: Transaction, work: Work) -> bool:
    """Queue `work`, and stop any heartbeat that is waiting or running in its session."""
    if not tx.enqueue(work):
        return False
    for row in inbox.in_state(tx.db, work.session_key, "queued", MAX_WAITING):
        if row.work.id.startswith(HEARTBEAT_PREFIX):
            tx.finish([row.work], Outcome("stopped", ended_at=tx.now))
    return True


def wake(tx: Transaction, session_key: str, text: str, now: bool, origin: Origin, rights: Rights) -> None:
    work_id = f"{WAKE_PREFIX}{new_id()}"
    # Context is cut to length and pushed out by newer context, so text that would suffer either gets a turn.
    fits = len(text) <= MAX_CONTEXT_CHARS and inbox.count(tx.db, session_key, CONTEXT) < MAX_CONTEXT // 2
    if fits and not now:
        tx.enqueue(replace(context_work(work_id, session_key, text), origin=origin, rights=rights))
        return
    if inbox.count(tx.db, session_key, "queued") >= MAX_WAITING:
        raise Busy(f"{MAX_WAITING} turns are waiting in {session_key}. Try again later.")
    work = system_turn(tx, work_id, session_key, origin, rights)
    enqueue_before_heartbeats(tx, replace(work, text=f"System: {text}\n{SYSTEM_TURN_PROMPT}"))


def add_context(tx: Transaction, work: Work) -> None:
    tx.enqueue(work)
    protect_wakes(tx, work.session_key)


def protect_wakes(tx: Transaction, session_key: str, context_to_come: int = 0) -> None:
    """Give waiting wake-ups their turn before newer context can push them out."""
    if inbox.count(tx.db, session_key, CONTEXT) + context_to_come >= MAX_CONTEXT * 3 // 4:
        start_wake_turn(tx, session_key)


def start_wake_turn(tx: Transaction, session_key: str) -> Work | None:
    """Start a turn for the wakes that wait in the session, with the least rights of any of them."""
    rows = inbox.in_state(tx.db, session_key, CONTEXT)
    if not (wakes := [row.work for row in rows if row.work.id.startswith(WAKE_PREFIX) and not row.pin]):
        return None
    rights = Rights(trusted=all(each.rights.trusted for each in wakes))
    work = system_turn(tx, f"{WAKE_PREFIX}{new_id()}", session_key, "heartbeat", rights)
    # Any turn that is still to start will show them.
    if all(row.pin for row in inbox.in_state(tx.db, session_key, "queued", MAX_WAITING)):
        enqueue_before_heartbeats(tx, work)
        return work
    return None

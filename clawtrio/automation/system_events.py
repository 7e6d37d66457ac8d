"""System events: shown with a session's next turn, or given one of their own. All run in a transaction."""

import logging
import uuid

from msgspec.structs import replace

from clawtrio.automation.targets import Target, addressed, heartbeat_target, holder_rights
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import CONTEXT, Options, Outcome, Work
from clawtrio.messages import Origin, Rights
from clawtrio.person import WEBHOOKS
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.transaction import MAX_CONTEXT, Transaction
from clawtrio.runtime.turn.user_message import MAX_CONTEXT_CHARS
from clawtrio.session_key import HOOK_WAKES, SessionKey

log = logging.getLogger(__name__)

WAKE_PREFIX = "wake/"
HEARTBEAT_PREFIX = "heartbeat/"
# How many turns of one session, or of all hooks together, may wait before a caller is told to slow down.
MAX_WAITING = 200
HOOK_RIGHTS = Rights(home=WEBHOOKS)
SYSTEM_TURN_PROMPT = (
    "Act on the System lines here, and pass on what the user should know. If nothing, say NO_REPLY."
)


class Busy(UserError):
    """Nothing was stored; the same request may be sent again later."""


def new_id() -> str:
    return str(uuid.uuid4())


def hook_wake_session(agent_id: str) -> str:
    """Where a webhook's wake runs. In the main session it would read the holder's history."""
    return SessionKey.of(agent_id, HOOK_WAKES).text


def system_turn(
    tx: Transaction, work_id: str, session_key: str, origin: Origin, rights: Rights, to: Target | None = None
) -> Work:
    """A turn that answers to `to`, or else to the heartbeat's chat. The caller gives it its text."""
    agent_id = agent_of_key(session_key)
    try:
        to = heartbeat_target(tx, agent_id) if to is None else to
    except UserError as error:
        log.warning("heartbeat.target cannot be used, so the answer stays in %s. %s", session_key, error)
        to = Target()
    work = Work(work_id, agent_id, session_key, origin, SYSTEM_TURN_PROMPT, rights=rights)
    if rights.home == WEBHOOKS and not (to.address or to.parks):
        # No chat gets the answer, so the main session is told of it.
        to = Target(session_key=canonical_key(tx.snapshot.config, "main", agent_id))
    return addressed(replace(work, options=Options(unattended=True)), to)


def enqueue_before_heartbeats(tx: Transaction, work: Work) -> bool:
    """Queue `work`, and stop any heartbeat that is waiting or running in its session."""
    if not tx.enqueue(work):
        return False
    for row in inbox.in_state(tx.db, work.session_key, "queued", MAX_WAITING):
        if row.work.id.startswith(HEARTBEAT_PREFIX):
            tx.finish([row.work], Outcome("stopped", ended_at=tx.now))
    return True


def wake(tx: Transaction, agent_id: str, text: str, now: bool, origin: Origin) -> None:
    if origin == "hook":
        session_key, rights = hook_wake_session(agent_id), HOOK_RIGHTS
    else:
        session_key = canonical_key(tx.snapshot.config, "main", agent_id)
        rights = holder_rights(tx.snapshot.roster.refresh(), agent_id)
    work_id = f"{WAKE_PREFIX}{new_id()}"
    # Context is cut to length and pushed out by newer context, so text that would suffer either gets a turn.
    fits = len(text) <= MAX_CONTEXT_CHARS and inbox.count(tx.db, session_key, CONTEXT) < MAX_CONTEXT // 2
    if fits and not now:
        tx.enqueue(replace(notes.note(work_id, session_key, text), origin=origin, rights=rights))
        return
    if inbox.count(tx.db, session_key, "queued") >= MAX_WAITING:
        raise Busy(f"{MAX_WAITING} turns are waiting in {session_key}. Try again later.")
    work = system_turn(tx, work_id, session_key, origin, rights)
    enqueue_before_heartbeats(tx, replace(work, text=f"System: {text}\n{SYSTEM_TURN_PROMPT}"))


def add_context(tx: Transaction, work: Work) -> None:
    tx.enqueue(work)
    protect_wakes(tx, work.session_key)


def protect_wakes(tx: Transaction, session_key: str) -> None:
    """Give waiting wake-ups their turn before newer context can push them out."""
    if inbox.count(tx.db, session_key, CONTEXT) >= MAX_CONTEXT * 3 // 4:
        start_wake_turn(tx, session_key, "system")


def start_wake_turns(tx: Transaction, agent_id: str, origin: Origin) -> Work | None:
    """For the API's wakes and the webhooks'. Returns the first turn that was started."""
    sessions = (canonical_key(tx.snapshot.config, "main", agent_id), hook_wake_session(agent_id))
    started = [start_wake_turn(tx, key, origin) for key in sessions]
    return next(filter(None, started), None)


def start_wake_turn(tx: Transaction, session_key: str, origin: Origin) -> Work | None:
    """Start a turn for the wakes that wait in the session, with the least rights of any of them.

    In an outage a heartbeat's turn fails, and leaves the wakes for the next. Any other waits.
    """
    rows = inbox.in_state(tx.db, session_key, CONTEXT)
    if not (wakes := [row.work for row in rows if row.work.id.startswith(WAKE_PREFIX) and not row.pin]):
        return None
    trusted = all(each.origin != "hook" for each in wakes)
    rights = (
        holder_rights(tx.snapshot.roster.refresh(), agent_of_key(session_key)) if trusted else HOOK_RIGHTS
    )
    work = system_turn(tx, f"{WAKE_PREFIX}{new_id()}", session_key, origin, rights)
    # Any turn that is still to start will show them.
    if all(row.pin for row in inbox.in_state(tx.db, session_key, "queued", MAX_WAITING)):
        enqueue_before_heartbeats(tx, work)
        return work
    return None

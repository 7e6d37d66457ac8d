"""Turns an admitted message into work for its agents, and puts that in the inbox."""

import msgspec
from msgspec.structs import replace

from clawtrio.access import Admit, why_unanswered
from clawtrio.access.gate import Unanswered
from clawtrio.config.channel_type import channel_type
from clawtrio.journal import inbox, sent
from clawtrio.journal.records import CONTEXT, Work
from clawtrio.journal.trace import TraceStep
from clawtrio.messages import Edit, Inbound, Pick, Rights
from clawtrio.people.household import Household, sender_id
from clawtrio.runtime.inbound.notices import tell_unrouted
from clawtrio.runtime.queue.claim import LOOKAHEAD
from clawtrio.runtime.queue.rules import MAX_ALBUM_ITEMS, expects_more, has_same_source, is_one_thought
from clawtrio.runtime.queue.transaction import TOO_MANY, Transaction, source_of
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.commands.parse import interpret

# Edits, reactions and votes are counted apart, so that they and a group's talk do not push each other out.
MAX_EVENTS = 50


class Admitted(msgspec.Struct, frozen=True):
    """A message from someone who may talk. Whether it gets a turn also depends on its session."""

    works: tuple[Work, ...]
    # It is a direct message, mentions the bot, or is a command.
    addressed: bool
    verdict: Admit
    # By which rule it was admitted, and by which binding routed.
    steps: tuple[TraceStep, ...]
    # Why it is parked at once, if it is.
    park_for: str = ""


class Routed(msgspec.Struct, frozen=True):
    """The agent that a message is routed to; for a broadcast group, several."""

    agent_ids: list[str]
    step: TraceStep
    # Its binding names an agent that does not exist.
    is_missing: bool = False


def enqueue(tx: Transaction, admitted: Admitted) -> bool:
    """Whether the message is new, and will be answered."""
    first = admitted.works[0]
    if first.unrouted:
        if tx.enqueue(first, steps=admitted.steps, park_for=admitted.park_for):
            tell_unrouted(tx, first, admitted.park_for, tells_chat=admitted.addressed)
        return False
    unanswered = _why_unanswered(tx, admitted)
    if not unanswered:
        are_new = [
            tx.enqueue(work, steps=admitted.steps, park_for=admitted.park_for) for work in admitted.works
        ]
        if any(are_new) and admitted.park_for:
            tx.tell_of_backlog(first, "overflow", TOO_MANY)
        return any(are_new) and not admitted.park_for
    steps = [*admitted.steps, TraceStep("dropped", unanswered.reason, unanswered.setting)]
    message, limit = first.message, unanswered.history_limit
    assert message
    may_be_a_part = not message.event and (
        expects_more(message) or (not limit and _adds_to_open_work(tx, first))
    )
    if not (limit or may_be_a_part):
        tx.start_trace(first.id, source_of(message), steps)
        return False
    works = list(admitted.works)
    while works[-1].then:  # The later agents of a sequential broadcast overhear it too.
        works.append(works[-1].then)
    for work in works:
        context = replace(work, handling=CONTEXT, command=None, then=None, is_only_a_part=not limit)
        tx.enqueue(context, max(limit, MAX_ALBUM_ITEMS) if may_be_a_part else limit, steps)
    return False


def _why_unanswered(tx: Transaction, admitted: Admitted) -> Unanswered | None:
    first, message = admitted.works[0], admitted.works[0].message
    assert message
    limit = admitted.verdict.history_limit
    if isinstance(message.event, Edit):
        limit = MAX_EVENTS if admitted.addressed or limit else 0
        kept = ", and is kept for the next turn" if limit else ""
        return Unanswered(f"it is an edit, which gets no answer of its own{kept}", None, limit)
    if message.event and not message.mentions_bot:
        return Unanswered("it is a reaction or a vote, kept for the next turn", None, MAX_EVENTS)
    if isinstance(message.event, Pick) and _is_double_tap(tx, first):
        return Unanswered("it repeats a choice that is being answered", None, 0)
    # Only an unaddressed message needs its session's `/activation`, so the others skip the lookup.
    entry = None if admitted.addressed else tx.entry(first.agent_id, first.session_key)
    activation = entry.group_activation if entry else None
    unanswered = why_unanswered(admitted.verdict, admitted.addressed, activation)
    chat = message.address
    may_follow = unanswered and not (activation or message.sender.is_bot) and chat.thread_id
    if may_follow and channel_type(chat.channel).follows_threads and sent.is_in_thread(tx.db, chat):
        return None
    return unanswered


def _is_double_tap(tx: Transaction, work: Work) -> bool:
    """Whether the last thing that its sender did is the same choice, which has no answer yet."""
    rows = inbox.of_session(tx.db, work.session_key, LOOKAHEAD)
    own = [row.work for row in rows if has_same_source(row.work, work)]
    if not (own and own[-1].message and work.message) or any(each.id == work.id for each in own):
        return False
    return own[-1].message.event == work.message.event


def _adds_to_open_work(tx: Transaction, work: Work) -> bool:
    rows = inbox.of_session(tx.db, work.session_key, LOOKAHEAD)
    rules = tx.rules_for(work)
    return any(is_one_thought(row.work, work, rules) for row in rows)


def work_id_of(message: Inbound, agent_id: str = "") -> str:
    """The same for each delivery of one message, which is how a repeat is recognised."""
    to = message.address
    work_id = f"{to.chat_key}/{message.message_id}/{agent_id}"
    # A tap or a vote may come with no time of its own, and so get a new one at each delivery.
    is_numbered = not message.event or message.message_id.isdecimal()
    may_repeat = is_numbered and channel_type(to.channel).reuses_message_ids
    return f"{work_id}/{message.sent_at_ms}" if may_repeat else work_id


def admit(snapshot: Snapshot, message: Inbound, verdict: Admit, routed: Routed) -> Admitted:
    """Make the work for each agent that gets an admitted message."""
    tools, household = verdict.tools, snapshot.household
    rights = Rights(
        trusted=_is_from_household(household, message),
        allow_tools=tools.allow if tools else None,
        deny_tools=(tools.deny if tools else None) or (),
        skills=verdict.skills,
        system_prompt=verdict.system_prompt,
    )
    works = [_work_for(household, agent_id, message, rights) for agent_id in routed.agent_ids]
    addressed = (
        message.peer_kind == "dm"
        or message.mentions_bot
        or any(snapshot.mentions(work.agent_id).found_in(message.text) for work in works)
    )
    # Of events, only an answer that the gateway itself offered can be a command.
    is_offered = not isinstance(message.event, Edit) and message.text.startswith("/")
    if verdict.authorised and (is_offered or not message.event):
        works = [interpret(snapshot.config, work, bare_words=addressed) for work in works]
        addressed = addressed or bool(works[0].command) or works[0].options.new_session
    if snapshot.config.broadcast.strategy == "sequential" and not works[0].command:
        while len(works) > 1:
            last = works.pop()
            works[-1] = replace(works[-1], then=last)
    if (limit := snapshot.agent(works[0].agent_id).entry.group_chat.history_limit) is not None:
        verdict = replace(verdict, history_limit=limit)
    step = routed.step
    if len(routed.agent_ids) == 1:
        step = step._replace(detail=f"to {works[0].session_key}, {step.detail}")
    return Admitted(tuple(works), addressed, verdict, (_admitted_step(verdict), step))


def unrouted(snapshot: Snapshot, message: Inbound, verdict: Admit, routed: Routed, reason: str) -> Admitted:
    """Make work that is parked at once. Even an unaddressed message is, as it may name its agent."""
    rights = Rights(trusted=_is_from_household(snapshot.household, message))
    work = replace(_work_for(snapshot.household, routed.agent_ids[0], message, rights), unrouted=True)
    addressed = message.peer_kind == "dm" or message.mentions_bot or not verdict.require_mention
    return Admitted((work,), addressed, verdict, (_admitted_step(verdict), routed.step), reason)


def _work_for(household: Household, agent_id: str, message: Inbound, rights: Rights) -> Work:
    return Work(
        work_id_of(message, agent_id),
        agent_id,
        household.session_of(agent_id, message),
        "chat",
        message.text,
        message=message,
        reply_to=message.address,
        rights=rights,
    )


def _is_from_household(household: Household, message: Inbound) -> bool:
    return household.person(sender_id(message.address.channel, message.sender.id)) is not None


def _admitted_step(verdict: Admit) -> TraceStep:
    return TraceStep("admitted", verdict.reason, verdict.setting)


def route(snapshot: Snapshot, message: Inbound) -> Routed:
    agent_ids, found, is_missing = snapshot.household.destination(message)
    if found is None:
        step = TraceStep("routed", "to each agent of a broadcast group", f"broadcast.{message.peer_id}")
    elif found.binding is None:
        step = TraceStep("routed", "as no binding matches", "bindings")
    else:
        step = TraceStep(
            "routed", f"by {found.matched_by}", snapshot.config.setting("bindings", found.binding)
        )
    return Routed(agent_ids, step, is_missing)

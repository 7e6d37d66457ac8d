"""Commands that show a session, or act on it once."""

from msgspec.structs import replace

from clawtrio.agent.compaction import compact as compact_transcript
from clawtrio.agent.context import context_report
from clawtrio.alerts import Alerts
from clawtrio.people.seats import asker_of
from clawtrio.runtime.queue.replies import alerts_as_text
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.turn.commands.call import Call, Done
from clawtrio.runtime.turn.commands.parse import COMMANDS
from clawtrio.runtime.turn.prepare import Preparer
from clawtrio.sessions.transcript import Transcripts


async def help_text(call: Call) -> Done:
    usable = ((name, spec) for name, spec in COMMANDS.items() if call.by_owner or not spec.for_owners)
    return Done("\n".join(f"/{name}: {spec.summary}" for name, spec in usable))


async def whoami(call: Call) -> Done:
    if not (who := asker_of(call.work)):
        return Done("You are using the gateway's API.")
    person = call.session.snapshot.household.person(who)
    you = f"You are {f'{person.name} ({person.role})' if person else 'a guest'}, `{who}`"
    if not (message := call.work.message):
        return Done(you)
    address = message.address
    lines = [
        f"Channel: {address.channel}, account `{address.account_id}`",
        f"Your id: `{message.sender.id}`",
        you,
    ]
    if message.peer_kind != "dm":
        lines.append(f"This chat: `{message.peer_id}`")
    return Done("\n".join(lines))


async def status(queue: WorkQueue, alerts: Alerts, call: Call) -> Done:
    backlog = await queue.backlog(call.work.session_key)
    text = await call.session.status(backlog, call.chat, to_owner=call.by_owner)
    return Done("\n\n".join(filter(None, (text, _alerts_for(call, alerts)))))


def _alerts_for(call: Call, alerts: Alerts) -> str:
    """The list names paths and people, so it is shown only where nobody but an owner reads."""
    if not (current := [alert for _, alert in alerts.current]):
        return ""
    if not call.by_owner:
        return "Something needs attention, and the owner has been told." if alerts.is_owner_told else ""
    if (message := call.work.message) and message.peer_kind != "dm":
        return "Something needs attention. Send /status in a direct chat to see what."
    return alerts_as_text(current)


async def stop(queue: WorkQueue, call: Call) -> Done:
    stopped = await queue.stop(call.work.session_key, by=call.work, keeps=True)
    return Done("Stopped." if stopped else "Nothing was running.")


async def context(preparer: Preparer, transcripts: Transcripts, call: Call) -> Done:
    session = call.session
    transcript = await session.transcript(transcripts)
    prepared = await preparer.prepare(session, [call.work], transcript.messages, check_budget=False)
    tools = prepared.tools
    report = context_report(
        transcript, prepared.model.info, session.context_settings, prepared.system, tools.specs
    )
    return Done(
        f"Estimated tokens, in a window of {report.window:,}:\n"
        f"- System prompt and workspace files: {report.system:,}\n"
        f"- {len(tools.specs)} tools: {report.tools:,}\n"
        f"- Summary of older history: {report.summary:,}\n"
        f"- {report.message_count} messages: {report.history:,}, "
        f"of which tool results {report.tool_results:,}\n\n"
        f"Older history is summarised at {report.compact_at:,}, or with /compact."
    )


async def compact(preparer: Preparer, transcripts: Transcripts, call: Call) -> Done:
    session = call.session
    transcript = await session.transcript(transcripts)
    prepared = await preparer.prepare(session, [call.work], transcript.messages, check_budget=False)
    settings = replace(session.context_settings, zone=session.time_zone(prepared.tool_context.caller.seat))
    done = await compact_transcript(
        transcript, prepared.model, settings, call.argument, prepared.system, prepared.tools
    )
    if not done:
        return Done("There is too little history to summarise.")
    return Done(
        f"Compacted the history from about {done.tokens_before:,} to {done.tokens_after:,} tokens.",
        {"compaction_count": (session.entry.compaction_count or 0) + 1, "total_tokens": None},
    )

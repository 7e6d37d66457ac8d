"""Commands that show a session, or act on it once."""

from clawtrio.agent.compaction import compact as compact_transcript
from clawtrio.agent.context import context_report
from clawtrio.runtime.turn.commands.call import Call, Done
from clawtrio.runtime.turn.commands.parse import MENU
from clawtrio.runtime.turn.session import status_card


async def help_text(call: Call) -> Done:
    return Done("\n".join(f"/{name}: {summary}" for name, summary in MENU))


async def whoami(call: Call) -> Done:
    if not (message := call.session.work.message):
        return Done("You are using the gateway's API.")
    address, sender = message.address, message.sender
    lines = [f"Channel: {address.channel}, account `{address.account_id}`", f"Your id: `{sender.id}`"]
    if message.peer_kind != "dm":
        lines.append(f"This chat: `{message.peer_id}`")
    return Done("\n".join(lines))


async def status(call: Call) -> Done:
    return Done(await status_card(call.session))


async def stop(call: Call) -> Done:
    work = call.session.work
    stopped = await call.session.hub.stop(work.session_key, by=work)
    return Done("Stopped." if stopped else "Nothing was running.")


async def context(call: Call) -> Done:
    session = call.session
    model = (await session.model()).info
    tools = await session.tools(model)
    system = await session.system(tools)
    report = context_report(await session.transcript(), model, session.context, system, tools.specs)
    return Done(
        f"Estimated tokens, in a window of {report.window:,}:\n"
        f"- System prompt and workspace files: {report.system:,}\n"
        f"- {len(tools.specs)} tools: {report.tools:,}\n"
        f"- Summary of older history: {report.summary:,}\n"
        f"- {report.message_count} messages: {report.history:,}, "
        f"of which tool results {report.tool_results:,}\n\n"
        f"Older history is summarised at {report.compact_at:,}, or with /compact."
    )


async def compact(call: Call) -> Done:
    session = call.session
    transcript, model = await session.transcript(), await session.model()
    tools = await session.tools(model.info)
    system = await session.system(tools)
    done = await compact_transcript(
        transcript, model, session.context, call.argument, system, model.equip(tools)
    )
    if not done:
        return Done("There is too little history to summarise.")
    return Done(
        f"Compacted the history from about {done.tokens_before:,} to {done.tokens_after:,} tokens.",
        {"compaction_count": (session.entry.compaction_count or 0) + 1, "total_tokens": None},
    )

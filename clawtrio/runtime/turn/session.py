"""A session at a glance, for `/status` and the `session_status` tool."""

from clawtrio import __version__
from clawtrio.journal import inbox
from clawtrio.ports import ModelError
from clawtrio.runtime.queue.rules import queue_rules
from clawtrio.runtime.turn.error_text import error_text_for
from clawtrio.runtime.turn.prepare import Preparation


async def status_card(session: Preparation) -> str:
    entry, key = session.entry, session.work.session_key
    try:
        info = (await session.model()).info
        model = f"`{info.ref}`, thinking {session.thinking}"
        window = session.snapshot.config.agents.defaults.context_tokens or info.context_window
        context = f"{entry.total_tokens or 0:,} of {window:,} tokens"
    except ModelError as error:
        model, context = (
            f"none. {error_text_for(error, session.works)}",
            f"{entry.total_tokens or 0:,} tokens",
        )
    lane = session.hub.lanes.of(key)
    running = len(lane.running) if lane else 0
    waiting = await session.hub.journal.run(inbox.count, key, "queued") - running
    parked = await session.hub.journal.run(inbox.count, key, "parked")
    mode = queue_rules(session.snapshot, session.work, entry).mode
    return "\n".join(
        (
            f"clawtrio {__version__}",
            f"Agent: `{session.agent.id}`",
            f"Session: `{key}`",
            f"Model: {model}",
            f"Context: {context}, compacted {entry.compaction_count or 0} times",
            f"Queue: {mode}, {'a turn is running' if running else 'idle'}, {max(waiting, 0)} waiting"
            + (f", {parked} parked" if parked else ""),
        )
    )

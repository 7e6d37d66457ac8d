"""The `tts` tool, which exists only where `messages.tts` names a speaker."""

from clawtrio.net.http import HttpClient
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.tools.tool import Arguments, Context, Tool


class Speech(Arguments, frozen=True):
    text: str


def tts_tool(snapshots: Snapshots, queue: WorkQueue, http: HttpClient) -> Tool[Speech]:
    async def run(context: Context, asked: Speech) -> object:
        from clawtrio.runtime.turn.tools.speak import say_aloud

        return await say_aloud(snapshots.current, queue, http, context, asked.text)

    return Tool("tts", "Send text to this chat as a voice note.", Speech, run, _is_configured)


def _is_configured(context: Context) -> bool:
    return bool(context.config.messages.tts.speakers)

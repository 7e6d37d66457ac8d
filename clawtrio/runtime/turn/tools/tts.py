"""The `tts` tool, which exists only where `messages.tts` names a speaker."""

from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.tools.tool import Arguments, Context, Tool


class Speech(Arguments, frozen=True):
    text: str


def tts_tool(hub: Hub) -> Tool[Speech]:
    async def run(context: Context, asked: Speech) -> object:
        from clawtrio.runtime.turn.tools.speak import say_aloud

        return await say_aloud(hub, context, asked.text)

    return Tool("tts", "Send text to this chat as a voice note.", Speech, run, _is_configured)


def _is_configured(context: Context) -> bool:
    return bool(context.config.messages.tts.speakers)

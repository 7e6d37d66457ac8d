"""Holds a voice note, and whatever follows it in its chat, between admission and the inbox.

The message is on disk before it is transcribed, and one transaction moves it on with its words.
So the receiver never waits for a transcriber, a chat keeps its order, and a crash only repeats the work.
"""

from collections.abc import Awaitable, Callable, Sequence

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.journal import inbox, transcriptions
from clawtrio.journal.records import Outcome, Work
from clawtrio.messages import Address, Inbound
from clawtrio.runtime.queue.transaction import TraceStep, Transaction, source_of
from clawtrio.runtime.queue.work_queue import Hub

# For each account. Further chats wait in the journal.
MAX_CHATS = 100


class Transcribed(msgspec.Struct, frozen=True):
    # With the words of its voice notes in its text.
    message: Inbound
    steps: Sequence[TraceStep] = ()
    # For the sender, if the message was addressed to the agent.
    apology: str | None = None


class TranscriptionQueue:
    def __init__(
        self, hub: Hub, account: tuple[str, str], release: Callable[[Work, Transcribed], Awaitable[None]]
    ) -> None:
        self._hub = hub
        self._account = account
        self._release = release
        self._woken = trio.Event()
        self._has_news = False

    def hold(self, tx: Transaction, works: Sequence[Work], steps: Sequence[TraceStep]) -> bool:
        """Whether the message stays out of the inbox for now. Call `committed` after the transaction."""
        first, message = works[0], works[0].message
        assert message
        has_voice = _has_voice(first)
        if not (has_voice or transcriptions.count(tx.db, message.address)):
            return False
        if not transcriptions.is_new(tx.db, first.id):
            return True
        if first.handling == "urgent":
            if first.command and first.command.name == "stop":
                _stop(tx, message.address)
            return False
        transcriptions.add(tx.db, message.address, first)
        why = "until its voice note is heard" if has_voice else "behind a voice note in its chat"
        for work in works:
            source = replace(source_of(message), agent_id=work.agent_id, session_key=work.session_key)
            tx.start_trace(work.id, source, [*steps, ("held", why, None)])
        self._has_news = True
        return True

    def committed(self) -> None:
        if self._has_news:
            self.wake()

    def wake(self) -> None:
        self._has_news = False
        self._woken.set()

    async def run(self) -> None:
        """It starts on what an earlier run left only once woken, as downloads need the account's link."""
        busy: set[Address] = set()

        async def work_off(chat: Address) -> None:
            try:
                while next_up := await self._hub.journal.run(transcriptions.begin_next, chat):
                    await self._release(next_up.work, await self._transcribe(next_up))
            finally:
                busy.remove(chat)
                self.wake()

        async with trio.open_nursery() as nursery:
            while True:
                await self._woken.wait()
                self._woken = trio.Event()
                for chat in (
                    set(await self._hub.journal.run(transcriptions.chats, self._account, MAX_CHATS)) - busy
                ):
                    busy.add(chat)
                    nursery.start_soon(work_off, chat)

    async def _transcribe(self, waiting: transcriptions.Pending) -> Transcribed:
        assert waiting.work.message
        if not _has_voice(waiting.work):
            return Transcribed(waiting.work.message)
        from clawtrio.runtime.inbound.voice_notes import transcribe_voice_notes

        return Transcribed(*await transcribe_voice_notes(self._hub, waiting))


def release(tx: Transaction, work: Work, transcribed: Transcribed, *, addressed: bool) -> bool:
    """False if `/stop` came first."""
    if not transcriptions.remove(tx.db, work.id):
        return False
    for step in transcribed.steps:
        tx.step([work.id], *step)
    if transcribed.apology and addressed:
        from clawtrio.runtime.queue.muting import is_muted

        if not is_muted(
            tx, work.agent_id, work.session_key, transcribed.message.address, transcribed.message
        ):
            tx.say(transcribed.message.address, transcribed.apology, [work])
    return True


def _has_voice(work: Work) -> bool:
    files = work.message.attachments if work.message and not work.command else ()
    return any(file.kind == "audio" for file in files)


def _stop(tx: Transaction, chat: Address) -> None:
    for work in transcriptions.of_chat(tx.db, chat):
        transcriptions.remove(tx.db, work.id)
        inbox.finish(tx.db, [work], Outcome("stopped"), tx.now)
        tx.step([work.id], "stopped")

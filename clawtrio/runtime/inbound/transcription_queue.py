"""Holds a voice note, and whatever follows it in its chat, between admission and the inbox.

The message is on disk before it is transcribed, and one transaction moves it on with its words.
So the receiver never waits for a transcriber, a chat keeps its order, and a crash only repeats the work.
"""

from collections.abc import Awaitable, Callable, Sequence

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.journal import held, inbox
from clawtrio.journal.records import Outcome, Work
from clawtrio.messages import Address, Inbound
from clawtrio.runtime.queue.transaction import Ledger, Note, source_of
from clawtrio.runtime.queue.work_queue import Hub

# For each account. Further chats wait in the journal.
MAX_CHATS = 100


class Heard(msgspec.Struct, frozen=True):
    # With the words of its voice notes in its text.
    message: Inbound
    notes: Sequence[Note] = ()
    # For the sender, if the message was addressed to the agent.
    apology: str | None = None


class Holding:
    def __init__(
        self, hub: Hub, account: tuple[str, str], release: Callable[[Work, Heard], Awaitable[None]]
    ) -> None:
        self._hub = hub
        self._account = account
        self._release = release
        self._woken = trio.Event()
        self._has_news = False

    def hold(self, ledger: Ledger, works: Sequence[Work], notes: Sequence[Note]) -> bool:
        """Whether the message stays out of the inbox for now. Call `committed` after the transaction."""
        first, message = works[0], works[0].message
        assert message
        has_voice = _has_voice(first)
        if not (has_voice or held.count(ledger.db, message.address)):
            return False
        if not held.is_new(ledger.db, first.id):
            return True
        if first.handling == "urgent":
            if first.command and first.command.name == "stop":
                _stop(ledger, message.address)
            return False
        held.add(ledger.db, message.address, first)
        why = "until its voice note is heard" if has_voice else "behind a voice note in its chat"
        for work in works:
            source = replace(source_of(message), agent_id=work.agent_id, session_key=work.session_key)
            ledger.begin_story(work.id, source, [*notes, ("held", why, None)])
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
                while next_up := await self._hub.journal.run(held.begin_next, chat):
                    await self._release(next_up.work, await self._hear(next_up))
            finally:
                busy.remove(chat)
                self.wake()

        async with trio.open_nursery() as nursery:
            while True:
                await self._woken.wait()
                self._woken = trio.Event()
                for chat in set(await self._hub.journal.run(held.chats, self._account, MAX_CHATS)) - busy:
                    busy.add(chat)
                    nursery.start_soon(work_off, chat)

    async def _hear(self, waiting: held.Held) -> Heard:
        assert waiting.work.message
        if not _has_voice(waiting.work):
            return Heard(waiting.work.message)
        from clawtrio.runtime.inbound.voice_notes import hear

        return Heard(*await hear(self._hub, waiting))


def let_go(ledger: Ledger, work: Work, heard: Heard, *, addressed: bool) -> bool:
    """False if `/stop` came first."""
    if not held.remove(ledger.db, work.id):
        return False
    for note in heard.notes:
        ledger.note([work.id], *note)
    if heard.apology and addressed:
        from clawtrio.runtime.queue.muting import is_muted

        if not is_muted(ledger, work.agent_id, work.session_key, heard.message.address, heard.message):
            ledger.say(heard.message.address, heard.apology, [work])
    return True


def _has_voice(work: Work) -> bool:
    files = work.message.attachments if work.message and not work.command else ()
    return any(file.kind == "audio" for file in files)


def _stop(ledger: Ledger, chat: Address) -> None:
    for work in held.of_chat(ledger.db, chat):
        held.remove(ledger.db, work.id)
        inbox.finish(ledger.db, [work], Outcome("stopped"), ledger.now)
        ledger.note([work.id], "stopped")

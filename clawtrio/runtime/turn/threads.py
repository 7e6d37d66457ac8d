"""Reads what was said in a thread before the bot came into it."""

import logging
from collections.abc import Sequence

import trio
from msgspec.structs import replace

from clawtrio.journal import sent
from clawtrio.journal.records import Work
from clawtrio.messages import Quote
from clawtrio.ports import ReadsThreads, SendFailed, SendRefused
from clawtrio.runtime.queue.claim import Claim
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.turn.session import Session

log = logging.getLogger(__name__)

MAX_MESSAGES = 30
READ_SECONDS = 10

# Oldest first. None where it could not be read.
Thread = Sequence[Quote] | None


async def read_thread(
    session: Session, claim: Claim, queue: WorkQueue, workers: OutboxWorkers, *, is_new: bool
) -> tuple[Sequence[Work], Thread]:
    """The turn's works, and the part of their thread that the model has not seen and is not given anyway.

    If the thread was opened on a file, the first work quotes that message, so that the file is fetched.
    `is_new` says that the session has no history.
    """
    first, *rest = claim.works
    message = first.message
    if not message or first.options.new_session or not (message.address.thread_id or message.parent_peer_id):
        return claim.works, ()
    chat = message.address
    if not ((worker := workers.of(chat)) and isinstance(worker.channel, ReadsThreads)):
        return claim.works, ()
    has_written = [] if is_new else await queue.read(sent.latest, chat, 1)
    if has_written:
        return claim.works, ()
    limit = session.agent.entry.group_chat.history_limit
    limit = min(session.snapshot.account(chat).history_limit if limit is None else limit, MAX_MESSAGES)
    try:
        with trio.fail_after(READ_SECONDS):
            thread = await worker.channel.thread_before(message, limit)
    except (SendFailed, SendRefused, trio.TooSlowError) as failure:
        log.warning("%s: its thread could not be read: %s", session.key, str(failure) or "no answer in time")
        return claim.works, None
    given = {work.message.message_id for work in (*claim.works, *claim.context_works) if work.message}
    quotes_another = message.quote and message.quote.message_id != chat.thread_id
    if thread and thread[0].attachments and not quotes_another:
        first = replace(first, message=replace(message, quote=thread[0]))
    return (first, *rest), [said for said in thread if said.message_id not in given]

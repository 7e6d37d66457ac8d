"""Answers a command. Its effect, its reply and the end of its inbox row are one transaction."""

from collections.abc import Awaitable, Callable

import trio
from msgspec.structs import replace

from clawtrio.errors import UserError
from clawtrio.journal.records import Outcome, Work
from clawtrio.ports import ModelError
from clawtrio.runtime.queue.claim import current_entry
from clawtrio.runtime.queue.lanes import Lane
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn.commands import permissions, session, settings
from clawtrio.runtime.turn.commands.call import Call, Done
from clawtrio.runtime.turn.error_text import error_text_for
from clawtrio.runtime.turn.prepare import Preparation

HANDLERS: dict[str, Callable[[Call], Awaitable[Done]]] = {
    "stop": session.stop,
    "status": session.status,
    "help": session.help_text,
    "whoami": session.whoami,
    "context": session.context,
    "compact": session.compact,
    "model": settings.model,
    "think": settings.think,
    "verbose": settings.verbose,
    "usage": settings.usage_footer,
    "queue": settings.queue,
    "activation": settings.activation,
    "send": settings.send,
    "elevated": permissions.elevated,
    "approve": permissions.approve,
}


async def run_command(hub: Hub, lane: Lane, work: Work) -> None:
    assert work.command
    done = Done(f"/{work.command.name} did not finish.")
    try:
        with lane.begin((work,)), trio.move_on_after(hub.snapshot.config.agents.defaults.timeout_seconds):
            call = Call(Preparation(hub, [work], await hub.run(current_entry, work)), work.command.argument)
            done = await HANDLERS[work.command.name](call)
    except (ModelError, UserError) as error:
        done = Done(error_text_for(error, [work]), failure=str(error))
    except OSError as error:
        done = Done(f"A file could not be read or written ({error.strerror}). Check the disk.")
    finally:
        lane.end()
    await hub.commit(_settle, work, done)


def _settle(tx: Transaction, work: Work, done: Done) -> None:
    if not tx.finish([work], Outcome("ok", done.text, ended_at=tx.now)):
        return
    if done.failure:
        tx.step([work.id], "failed", done.failure)
    tx.say(work.reply_to, done.text, [work])
    if done.changes:
        entry = replace(current_entry(tx, work), updated_at=tx.now, **done.changes)
        tx.put_entry(work.agent_id, work.session_key, entry)

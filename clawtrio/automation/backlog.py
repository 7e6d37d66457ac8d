"""Lets many due jobs run a few at a time, so that a person who writes meanwhile is not kept waiting.

A session's turns and a chat's replies each keep their order, and a chat service limits how fast it takes
messages. So the jobs wait here, ahead of both queues. Nothing is stored: a job stays due until it has run.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress

import trio

from clawtrio.automation import turns
from clawtrio.automation.jobs import AgentTurn, Job
from clawtrio.automation.runs import Run
from clawtrio.journal import outbox
from clawtrio.journal.database import StorageError
from clawtrio.runtime.queue.work_queue import WorkQueue

# Between two runs: five messages a second, where a chat service may take only 30.
PAUSE_SECONDS = 0.2
# Between two runs for one chat: 15 messages a minute, where a group may take only 20.
CHAT_PAUSE_SECONDS = 4
# How long a turn keeps other chats' jobs waiting. It may itself be waiting for a model that is away.
MAX_TURN_SECONDS = 300
# How long a message that is not yet sent keeps other chats' jobs waiting, and its own chat's.
MAX_SENDING_SECONDS = 30
MAX_UNSENT_SECONDS = 3600


class Backlog:
    """The jobs wait in a line for each chat, and the first of each line for their turn among the lines."""

    def __init__(
        self, queue: WorkQueue, nursery: trio.Nursery, start: Callable[[str, int], Awaitable[Run | None]]
    ) -> None:
        """`start` gets a job's id and due time. It gives None if that run is no longer owed."""
        self._queue = queue
        self._nursery = nursery
        self._start = start
        self._waiting: set[tuple[int, str]] = set()
        self._lines: defaultdict[Hashable, trio.Lock] = defaultdict(trio.Lock)
        self._for_turns, self._for_reminders = trio.Lock(), trio.Lock()
        self._reply_left = trio.Event()
        queue.on_reply_sent.append(self._note_reply_left)
        queue.on_parked_changed.append(self._note_reply_left)

    def __contains__(self, due_and_id: tuple[int, str]) -> bool:
        return due_and_id in self._waiting

    async def add(self, job: Job, due_ms: int) -> None:
        """Returns once the job has its place, so that jobs run in the order in which they are added."""
        self._waiting.add((due_ms, job.id))
        await self._nursery.start(self._run_in_turn, job, due_ms, name=f"overdue {job.id}")

    async def _run_in_turn(self, job: Job, due_ms: int, task_status: trio.TaskStatus[None]) -> None:
        line = self._lines[key := _line_of(job)]
        task_status.started()
        async with line:
            async with self._for_reminders if turns.is_reminder(job) else self._for_turns:
                run = await self._start(job.id, due_ms)
                self._waiting.discard((due_ms, job.id))
                if run:
                    with trio.move_on_after(MAX_TURN_SECONDS):
                        await self._turns_ended(run)
                    await self._replies_sent(run, MAX_SENDING_SECONDS)
                    await trio.sleep(PAUSE_SECONDS)
            if run:
                await self._turns_ended(run)
                await self._replies_sent(run, MAX_UNSENT_SECONDS)
                await trio.sleep(CHAT_PAUSE_SECONDS)
        if not line.locked():
            del self._lines[key]

    async def _turns_ended(self, run: Run) -> None:
        await run.ended.wait()
        with suppress(StorageError):
            if report_id := await self._queue.read(turns.reporting_turn, run.id):
                await self._queue.outcome(report_id)

    async def _replies_sent(self, run: Run, seconds: float) -> None:
        with trio.move_on_after(seconds), suppress(StorageError):
            while True:
                reply_left = self._reply_left
                if not await self._queue.read(outbox.has_waiting_for, run.id):
                    return
                await reply_left.wait()

    def _note_reply_left(self, *_: object) -> None:
        self._reply_left.set()
        self._reply_left = trio.Event()


def _line_of(job: Job) -> Hashable:
    """Its chat, and what it needs: a reminder waits for no model, and one model's outage holds no other."""
    chat = (
        job.recipient or job.sending.to or (job.creator and (job.creator.address or job.creator.session_key))
    )
    model = job.payload.model if isinstance(job.payload, AgentTurn) else None
    return chat, turns.is_reminder(job), job.session_target, job.agent_id, model

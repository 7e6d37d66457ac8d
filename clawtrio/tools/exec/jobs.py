"""Running commands and what they print. They live in memory: a restart ends and forgets them."""

import codecs
import logging
import math
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

import trio

from clawtrio.errors import first_cause
from clawtrio.ports import Process
from clawtrio.tools.tool import Context, ToolError

log = logging.getLogger(__name__)

KEPT_CHARS = 200_000
SHOWN_CHARS = 50_000
MAX_RUNNING = 64
MAX_RUNNING_IN_SESSION = 16
MAX_FINISHED = 32
_NOTICE_CHARS = 400
_WAIT_SECONDS = 15
_FOLLOWED_CHARS = 4000
_FOLLOW_SECONDS = 0.5

Spawn = Callable[[], AbstractAsyncContextManager[Process]]


class Job:
    """One shell command, running or finished, with the end of its output."""

    def __init__(
        self, context: Context, command: str, *, timeout: float, keep_for: float, elevated: bool, pty: bool
    ) -> None:
        self.id = os.urandom(3).hex()
        self.caller = context.caller
        self.command = command
        self.elevated = elevated
        self.pty = pty
        self.output = ""
        self.process: Process | None = None
        self.exit_code: int | None = None
        self.failure: BaseException | None = None
        self.status = "running"
        self.notifies = False
        # An end that a waiting `poll` reports needs no turn of its own.
        self.polled = False
        self.ended_at = self.expires = math.inf
        # Also set when the command could not start.
        self.started = trio.Event()
        self.ended = trio.Event()
        self._grew = trio.Event()
        self._conversations = context.conversations
        self._timeout = timeout
        self._keep_for = keep_for
        self._unread = 0
        self._scope = trio.CancelScope()

    async def run(self, spawn: Spawn) -> None:
        status = "killed"
        try:
            with self._scope:
                async with spawn() as self.process:
                    self.started.set()
                    with trio.move_on_after(self._timeout):
                        await self._collect(self.process)
                        self.exit_code = await self.process.wait()
                    timed_out = self.exit_code is None
                    status = (
                        f"timed out after {self._timeout:g} s" if timed_out else f"exit code {self.exit_code}"
                    )
        except Exception as error:
            self.failure, status = first_cause(error), "failed"
        finally:
            self.status = status
            self.ended_at = trio.current_time()
            self.expires = self.ended_at + self._keep_for
            self.started.set()
            self.ended.set()
        if self.notifies and not self.polled and not self._scope.cancel_called:
            await self._notify()

    def kill(self) -> None:
        self._scope.cancel()

    async def stop(self) -> None:
        self.kill()
        with trio.move_on_after(_WAIT_SECONDS, shield=True):
            await self.ended.wait()

    async def close_input(self) -> None:
        if self.process and not self.ended.is_set():
            with suppress(OSError):
                await self.process.close_input()

    @property
    def has_unread_output(self) -> bool:
        return self._unread > 0

    def take_unread_output(self) -> str:
        """What it has printed since the last call."""
        unread, self._unread = self._unread, 0
        if unread > SHOWN_CHARS:
            return f"[{unread - SHOWN_CHARS} earlier characters left out]\n{self.output[-SHOWN_CHARS:]}"
        return self.output[len(self.output) - unread :]

    async def follow(self, show: Callable[[str], None]) -> None:
        """Pass on the end of the output as it grows, until cancelled."""
        while True:
            await self._grew.wait()
            self._grew = trio.Event()
            show(self.output[-_FOLLOWED_CHARS:])
            await trio.sleep(_FOLLOW_SECONDS)

    async def _collect(self, process: Process) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            data = await process.receive_some()
            text = decoder.decode(data, final=not data).replace("\0", "")
            self.output = (self.output + text)[-KEPT_CHARS:]
            self._unread += len(text)
            if text:
                self._grew.set()
            if not data:
                return

    async def _notify(self) -> None:
        text = f"Background command {self.id} ({self.command[:80]}) ended: {self.status}."
        if tail := self.output[-_NOTICE_CHARS:].strip():
            text += f" Its output ends with:\n{tail}"
        try:
            await self._conversations.notify(self.caller, text)
        except Exception:
            log.exception("Could not report the end of a background command to %s", self.caller.session_key)


class Jobs:
    """The commands of all sessions. It runs their tasks, and keeps finished ones for a while."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._nursery: trio.Nursery | None = None
        self._running = trio.Event()

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._running.set()
            try:
                await trio.sleep_forever()
            finally:
                self._nursery, self._running = None, trio.Event()

    async def start(self, job: Job, spawn: Spawn) -> None:
        with trio.move_on_after(_WAIT_SECONDS):
            await self._running.wait()
        if self._nursery is None:
            raise ToolError("The gateway is stopping, so the command did not run.")
        running = [other.caller.session_key for other in self._current() if not other.ended.is_set()]
        if running.count(job.caller.session_key) >= MAX_RUNNING_IN_SESSION or len(running) >= MAX_RUNNING:
            raise ToolError(
                f"Too many commands are running (at most {MAX_RUNNING_IN_SESSION} in a session, "
                f"{MAX_RUNNING} in all). Wait, or end one with the process tool."
            )
        self._jobs.append(job)
        self._nursery.start_soon(job.run, spawn)

    def of_session(self, session_key: str) -> list[Job]:
        return [job for job in self._current() if job.caller.session_key == session_key]

    def forget(self, job: Job) -> None:
        self._jobs = [other for other in self._jobs if other is not job]

    def _current(self) -> list[Job]:
        """The jobs, without expired ones. They are dropped here so that no timer wakes an idle gateway."""
        finished = [job for job in self._jobs if job.ended.is_set()]
        surplus = sorted(finished, key=lambda job: job.ended_at)[:-MAX_FINISHED]
        self._jobs = [job for job in self._jobs if job.expires > trio.current_time() and job not in surplus]
        return self._jobs

"""Turns the runtime's events into the API's `agent` and `chat` events."""

import contextlib
import math
from collections.abc import Iterator

import trio

from clawtrio.agent.said import added_words
from clawtrio.clock import now_ms
from clawtrio.conversation import Text
from clawtrio.gateway.auth.scopes import READ
from clawtrio.gateway.connections.connection import Connections
from clawtrio.journal.records import SAY, Outcome, Work
from clawtrio.recent import Recent
from clawtrio.runtime.queue.endings import is_news
from clawtrio.runtime.queue.events import (
    Event,
    Events,
    Finished,
    Started,
    Streamed,
    ToolOutput,
    ToolUsed,
    Waiting,
)

# The least time between deltas. Each holds the whole text so far, so one a token would be quadratic.
DELTA_SECONDS = 0.15
MAX_GIVEN_KEYS = 1000
# The prefix of a run's work id, so that a client's idempotency key never names a chat message or a job.
RUN_PREFIX = "api:"


def reply_message(text: str, **more: object) -> dict[str, object]:
    return {"role": "assistant", "content": [Text(text)], "timestamp": now_ms(), **more}


class _RunState:
    """What clients have been sent of one run, and the streamed text that is still to send."""

    def __init__(self, run_id: str, session_key: str) -> None:
        self.names = {"runId": run_id, "sessionKey": session_key}
        self.seq = 0
        self.unsent: Streamed | None = None
        self.sent = ""
        # The text that came before the latest tool call. None until the first text is seen.
        self.before_step: str | None = None
        self.sent_at = -math.inf
        self.flush_is_due = False


class RunRelay:
    """Follows each run (a turn, as clients call it) and broadcasts its text, tool calls and outcome."""

    def __init__(self, events: Events, connections: Connections, nursery: trio.Nursery) -> None:
        self._events = events
        self._connections = connections
        self._nursery = nursery
        self._runs: dict[str, _RunState] = {}
        self._given_keys: Recent[str, str] = Recent(MAX_GIVEN_KEYS)

    def remember_key(self, work_id: str, session_key: str) -> None:
        """Label the run's events with the session key as the client wrote it, which it filters by."""
        self._given_keys.setdefault(work_id, session_key)

    @contextlib.contextmanager
    def relaying(self) -> Iterator[None]:
        try:
            with self._events.listening(self._on_event):
                yield
        finally:
            self._runs.clear()

    def _on_event(self, event: Event) -> None:
        work = event.work
        if not isinstance(event, Streamed | ToolOutput | Waiting):
            self.changed(
                work.session_key, unread=isinstance(event, Finished) and is_news(work, event.outcome)
            )
        if work.origin == "heartbeat":
            return
        run = self._runs.get(work.id)
        match event:
            case Started():
                earlier, run = run, self._new_run(work)
                self._runs[work.id] = run
                if earlier:  # The turn starts again under the same id, so its numbers go on.
                    run.seq, earlier.unsent = earlier.seq, None
                self._emit_agent(run, "lifecycle", {"phase": "start", "startedAt": now_ms()})
            case Streamed():
                # A turn that was under way when the first client came is followed from here.
                run = run or self._runs.setdefault(work.id, self._new_run(work))
                run.unsent = event
                if run.before_step is None:
                    run.before_step = event.finished
                self._flush_soon(run)
            case Waiting() if run:
                self._emit_agent(run, "progress", {"text": event.progress}, droppable=True)
            case ToolUsed(verbose=True) | ToolOutput(verbose=True) if run:
                self._end_step(run)
                self._emit_agent(run, "tool", _tool_data(event), droppable=isinstance(event, ToolOutput))
            case ToolUsed() | ToolOutput() if run:
                self._end_step(run)
                self._emit_tool_to_subscribers(run, event)
            case Finished() if run or work.origin == "api" or _is_said(work, event.outcome):
                self._finish(work, event.outcome)

    def changed(self, session_key: str | None, writing: str = "", *, unread: bool = False) -> None:
        """Tell those who follow `chat.view` to ask again, or give them the reply that is being written."""
        more: dict[str, object] = {"writing": writing} if writing else {"unread": True} if unread else {}
        payload = {"sessionKey": session_key, **more}
        for connection in self._connections.recipients("chat.changed", payload) if session_key else ():
            if "chat-view" in connection.declared.caps:
                connection.emit("chat.changed", payload, droppable=bool(writing))

    def _new_run(self, work: Work) -> _RunState:
        return _RunState(work.id.removeprefix(RUN_PREFIX), self._given_keys.get(work.id, work.session_key))

    def _flush_soon(self, run: _RunState) -> None:
        async def later() -> None:
            await trio.sleep_until(run.sent_at + DELTA_SECONDS)
            run.flush_is_due = False
            self._flush(run)

        if run.flush_is_due:
            return
        if trio.current_time() >= run.sent_at + DELTA_SECONDS:
            self._flush(run)
        else:
            run.flush_is_due = True
            self._nursery.start_soon(later)

    def _flush(self, run: _RunState) -> None:
        if not run.unsent:
            return
        streamed, text, run.unsent = run.unsent, run.unsent.text(), None
        run.sent_at = trio.current_time()
        if text and text != run.sent:
            data = {"text": text, "delta": text.removeprefix(run.sent)}
            run.sent = text
            self._emit_agent(run, "assistant", data, droppable=True)
            self._emit_chat(run, "delta", message=reply_message(text), **_step(run, text))
            self.changed(streamed.work.session_key, added_words(streamed.finished, text))

    def _end_step(self, run: _RunState) -> None:
        self._flush(run)
        run.before_step = run.sent

    def _finish(self, work: Work, outcome: Outcome) -> None:
        if run := self._runs.pop(work.id, None):
            self._flush(run)
            ending = (
                {"phase": "error", "error": outcome.text} if outcome.status == "error" else {"phase": "end"}
            )
            self._emit_agent(run, "lifecycle", {**ending, "endedAt": outcome.ended_at or now_ms()})
        else:
            run = self._new_run(work)
            run.seq = 1
        self._given_keys.pop(work.id, None)
        if outcome.status == "stopped":
            self._emit_chat(run, "aborted", stopReason="rpc")
        elif outcome.status == "error":
            self._emit_chat(run, "error", errorMessage=outcome.text)
        elif work.command:
            self._emit_chat(run, "final", message=reply_message(outcome.text, stopReason="injected"))
        elif outcome.text:
            self._emit_chat(run, "final", message=reply_message(outcome.text), **_step(run, outcome.text))
        else:
            self._emit_chat(run, "final")

    def _emit_agent(self, run: _RunState, stream: str, data: object, *, droppable: bool = False) -> None:
        run.seq += 1
        payload = {**run.names, "seq": run.seq, "stream": stream, "ts": now_ms(), "data": data}
        self._connections.broadcast("agent", payload, droppable=droppable)

    def _emit_tool_to_subscribers(self, run: _RunState, event: ToolUsed | ToolOutput) -> None:
        """Only some clients get this event, so it takes no new `seq`: the others would see a gap."""
        payload = {**run.names, "seq": run.seq, "stream": "tool", "ts": now_ms(), "data": _tool_data(event)}
        capability = "tool-updates" if isinstance(event, ToolOutput) else "tool-events"
        for connection in self._connections:
            if capability in connection.declared.caps and READ in connection.effective_scopes:
                connection.emit("agent", payload, droppable=True)

    def _emit_chat(self, run: _RunState, state: str, **more: object) -> None:
        payload = {**run.names, "seq": run.seq, "state": state, **more}
        self._connections.broadcast("chat", payload, droppable=state == "delta")


def _is_said(work: Work, outcome: Outcome) -> bool:
    """SAY ends twice: with its text when it is queued, and without once the transcript has it."""
    return bool(work.command and work.command.name == SAY and outcome.text)


def _step(run: _RunState, text: str) -> dict[str, object]:
    """The text since the latest tool call, for a client that shows the calls between the words."""
    return {"step": text.removeprefix(run.before_step).lstrip()} if run.before_step else {}


def _tool_data(event: ToolUsed | ToolOutput) -> dict[str, object]:
    names: dict[str, object] = {"name": event.call.name, "toolCallId": event.call.id}
    if isinstance(event, ToolOutput):
        return {"phase": "update", **names, "partialResult": {"content": [Text(event.text)]}}
    if not (result := event.result):
        return {"phase": "start", **names, "args": event.call.arguments}
    # Images are left out: one would go to every client, and could fill a slow one's buffer.
    content = [part if isinstance(part, Text) else Text("(image)") for part in result.content]
    return {"phase": "result", **names, "isError": result.is_error, "result": {"content": content}}

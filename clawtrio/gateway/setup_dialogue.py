"""The wizard's dialogue with the Setup page. All its state is here, so any client goes on at the same step.

The steps run in a thread. Each question or wait is run by the task that started that thread, so cancelling
the task ends the steps where they are. They save once, as they end, and the gateway then takes that up.
"""

import logging
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Literal, TypeVar

import trio
from msgspec.structs import replace

from clawtrio.channels.login import LoginCode
from clawtrio.config import Config
from clawtrio.config.editing.edit import Draft
from clawtrio.errors import UserError, first_cause
from clawtrio.gateway.channel_logins import qr_data_url
from clawtrio.gateway.parts import Gateway
from clawtrio.protocol import Shape
from clawtrio.wizard.dialogue import NOT_THE_ADDRESS, Dialogue, Option, trimmed, unquoted, until_accepted

log = logging.getLogger(__name__)

T = TypeVar("T")

# How long a question waits for its answer. Each wait for a service has a limit of its own.
ANSWER_SECONDS = 15 * 60
TOTAL_SECONDS = 3 * 3600
MAX_NOTES = 20
_MAX_TEXT = 2000
# Hiding a shorter answer would garble the messages that happen to hold its letters.
_SHORTEST_HIDDEN = 8

State = Literal["running", "saved", "unchanged", "failed"]


class SetupOption(Shape, frozen=True, kw_only=True):
    value: str
    label: str
    meaning: str


class SetupStep(Shape, frozen=True, kw_only=True):
    id: str
    # `text` takes any answer, `choice` one of `options`, and `wait` none.
    kind: Literal["text", "choice", "wait"]
    prompt: str
    options: tuple[SetupOption, ...] = ()
    # What an empty answer stands for.
    default: str = ""
    secret: bool = False
    # A page to open before answering.
    link: str | None = None
    qr_data_url: str | None = None


class SetupNote(Shape, frozen=True, kw_only=True):
    text: str
    is_problem: bool


class SetupProgress(Shape, frozen=True, kw_only=True):
    id: str
    # It changes whenever anything else here does.
    revision: str
    title: str
    state: State
    notes: list[SetupNote]
    step: SetupStep | None


class PageDialogue:
    """One run of the wizard's steps: a `wizard.dialogue.Dialogue` on one side, and its state on the other."""

    is_attended = True

    def __init__(self, gateway: Gateway, title: str, on_change: Callable[[], None]) -> None:
        self.id = secrets.token_hex(8)
        self.title = title
        self.state: State = "running"
        self.notes: deque[SetupNote] = deque(maxlen=MAX_NOTES)
        self.step: SetupStep | None = _step("wait", "Starting.")
        self._gateway = gateway
        self._on_change = on_change
        self._answer: str | None = None
        self._answered = trio.Event()
        self._secrets: deque[str] = deque(maxlen=MAX_NOTES)
        self._has_saved = False
        self._scope = trio.CancelScope(relative_deadline=TOTAL_SECONDS)
        self._why_stopped = f"This took over {TOTAL_SECONDS // 3600} hours."
        self._ended = trio.Event()

    # For the API

    async def run(self, steps: Callable[[Dialogue], None]) -> None:
        try:
            with self._scope:
                # The thread mostly waits for a person, so it takes none of the shared threads' places.
                await trio.to_thread.run_sync(steps, self, limiter=trio.CapacityLimiter(1))
            if self._has_saved:
                self._show(_step("wait", "Putting it in use."))
                await self._gateway.use_saved_config()
                log.info("The Setup page saved the config")
                self._end("saved", "Saved. No restart is needed.")
            else:
                why = f"{self._why_stopped} " if self._scope.cancelled_caught else ""
                self._end("unchanged", f"{why}The config is as it was.")
        except Exception as raised:
            self._end("failed", self._describe(first_cause(raised)))

    def answer(self, step_id: str, value: str) -> None:
        step = self.step
        if not step or step.id != step_id or step.kind == "wait":
            raise UserError("That question has been answered already, or has ended.")
        value = trimmed(value) or step.default
        if step.kind == "choice" and value not in (values := [each.value for each in step.options]):
            raise UserError(f"Answer with one of: {', '.join(values)}.")
        if step.secret and len(unquoted(value)) >= _SHORTEST_HIDDEN:
            self._secrets.append(unquoted(value))
        self.notes = deque((note for note in self.notes if not note.is_problem), MAX_NOTES)
        self._answer = value
        self._answered.set()
        self._show(_step("wait", "Checking."))

    async def cancel(self) -> None:
        self._stop("Cancelled.")
        await self._ended.wait()

    def _stop(self, why: str) -> None:
        self._why_stopped = why
        self._scope.cancel()

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, UserError):
            return str(error)
        if isinstance(error, OSError):
            return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}."
        # An unexpected error's text may hold an answer, so the log gets only where it was raised.
        log.error("Setup failed", exc_info=(Exception, Exception(type(error).__name__), error.__traceback__))
        return "Setup failed with an internal error. `clawtrio logs` shows where."

    def _end(self, state: State, text: str) -> None:
        self.state = state
        self._note(text, state == "failed")
        self._secrets.clear()
        self._show(None)
        self._ended.set()

    def _show(self, step: SetupStep | None) -> None:
        self.step = step and replace(step, prompt=self._hidden(step.prompt))
        self._on_change()

    def _note(self, text: str, is_problem: bool) -> None:
        self.notes.append(SetupNote(text=self._hidden(text), is_problem=is_problem))
        self._on_change()

    def _hidden(self, text: str) -> str:
        """A service may repeat a key in its refusal."""
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text[:_MAX_TEXT]

    async def _read(self, step: SetupStep) -> str:
        self._answered = trio.Event()
        self._show(replace(step, id=secrets.token_hex(8)))
        with trio.move_on_after(ANSWER_SECONDS):
            await self._answered.wait()
        if self._answer is None:
            self._stop(f"No answer came for {ANSWER_SECONDS // 60} minutes.")
        await trio.lowlevel.checkpoint()
        answer, self._answer = self._answer, None
        return answer or ""

    # For the steps, in their thread

    def say(self, text: str) -> None:
        trio.from_thread.run_sync(self._note, text, False)

    def warn(self, text: str) -> None:
        trio.from_thread.run_sync(self._note, text, True)

    def ask(
        self,
        question: str,
        check: Callable[[str], T],
        default: str = "",
        *,
        secret: bool = False,
        words: Mapping[str, Option] = {},
    ) -> T:
        step = replace(_step("text", question, words), default=default, secret=secret)
        return until_accepted(partial(trio.from_thread.run, self._read, step), check, self.warn)

    def choose(self, question: str, options: Mapping[str, Option]) -> str:
        return trio.from_thread.run(self._read, _step("choice", question, options))

    def confirm(self, question: str, default: bool) -> bool:
        step = _step("choice", question, {"yes": Option("Yes"), "no": Option("No")})
        return trio.from_thread.run(self._read, replace(step, default="yes" if default else "no")) == "yes"

    def wait(self, status: str, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            self._show(_step("wait", status))
            return await work()

        return trio.from_thread.run(run)

    def save(self, draft: Draft) -> Config:
        config = draft.check()
        if draft.is_changed:
            # This refuses a spending cap that would stop the next start. It is the last place to cancel.
            trio.from_thread.run(self._gateway.snapshot.check_successor, config)
            draft.save()
            self._has_saved = True
        return config

    # For the work that a step waits for

    async def progress(self, status: str) -> None:
        self._show(_step("wait", status))

    async def show_code(self, code: LoginCode) -> None:
        picture = await trio.to_thread.run_sync(qr_data_url, code.text)
        self._show(replace(_step("wait", f"{code.directions}, and scan this code."), qr_data_url=picture))

    async def pasted_address(self, url: str, is_answer: Callable[[str], bool]) -> str:
        question = "If that ends at a page that does not load, paste the page's address here"
        step = replace(_step("text", question), link=url, secret=True)
        try:
            while not is_answer(address := await self._read(step)):
                self._note(NOT_THE_ADDRESS, True)
        finally:
            # The browser may have come back by itself, which leaves the question unanswered.
            self._answer = None
            self._show(_step("wait", "Signing in."))
        return address


def _step(
    kind: Literal["text", "choice", "wait"], prompt: str, options: Mapping[str, Option] = {}
) -> SetupStep:
    listed = (
        SetupOption(value=value, label=each.label, meaning=each.meaning) for value, each in options.items()
    )
    return SetupStep(id=secrets.token_hex(8), kind=kind, prompt=prompt, options=tuple(listed))


class SetupDialogues:
    """The latest dialogue. One runs at a time, since each edits the whole config."""

    def __init__(self, gateway: Gateway, nursery: trio.Nursery) -> None:
        self._gateway = gateway
        self._nursery = nursery
        self._latest: PageDialogue | None = None
        self._revision = ""
        self._changed = trio.lowlevel.ParkingLot()

    @property
    def progress(self) -> SetupProgress | None:
        if not (latest := self._latest):
            return None
        return SetupProgress(
            id=latest.id,
            revision=self._revision,
            title=latest.title,
            state=latest.state,
            notes=list(latest.notes),
            step=latest.step,
        )

    def start(self, title: str, steps: Callable[[Dialogue], None]) -> None:
        """If the same steps are under way, they go on."""
        if (latest := self._latest) and latest.state == "running":
            if latest.title != title:
                raise UserError(f'"{latest.title}" is under way. Finish or cancel that first.')
            return
        self._latest = PageDialogue(self._gateway, title, self._touch)
        self._nursery.start_soon(self._latest.run, steps)
        self._touch()

    def answer(self, step_id: str, value: str) -> None:
        if not self._latest:
            raise UserError("No setup is under way. Start again.")
        self._latest.answer(step_id, value)

    async def close(self, dialogue_id: str) -> None:
        """Cancel a dialogue that runs, or forget one that has ended."""
        if not (latest := self._latest) or latest.id != dialogue_id:
            return
        if latest.state == "running":
            await latest.cancel()
        else:
            self._latest = None
            self._touch()

    async def wait(self, revision: str) -> None:
        """Until `progress` differs from the one that had `revision`."""
        while self._revision == revision:
            await self._changed.park()

    def _touch(self) -> None:
        self._revision = secrets.token_hex(8) if self._latest else ""
        self._changed.unpark_all()

"""One page: what it is doing, the references into it, and its snapshot."""

import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import trio

from clawtrio.tools.browser.cdp import Message, Rejected, Session
from clawtrio.tools.browser.outline import Line, outline
from clawtrio.tools.tool import ToolError

WIDTH, HEIGHT = 1280, 720
LOAD_SECONDS = 15
MAX_FRAMES = 20
MAX_CONSOLE_LINES = 100
_FRAME_SECONDS = 5
_GONE = "That element has left the page. Take a new snapshot."
_READY_STATE = "new Promise(done => setTimeout(() => done(document.readyState), 50))"


class Element(msgspec.Struct, frozen=True):
    """An element of a page."""

    session: Session
    number: int

    async def run(self, function: str, *arguments: object) -> Any:
        """Call a JavaScript function with the element and `arguments`."""
        try:
            found = await self.session("DOM.resolveNode", backendNodeId=self.number)
        except Rejected:
            raise ToolError(_GONE) from None
        handle = found["object"]["objectId"]
        body = f"if (!this.isConnected) throw {_GONE!r}; return ({function}\n)(this, ...given)"
        try:
            return await self.session.script(
                "callFunctionOn",
                objectId=handle,
                functionDeclaration=f"function(...given) {{ {body} }}",
                arguments=[{"value": value} for value in arguments],
            )
        finally:
            self.session.post("Runtime.releaseObject", objectId=handle)


class Tab:
    """One browser tab. `references` is shared by a browser's tabs, so that each reference is unique."""

    def __init__(
        self, name: str, target_id: str, owner: str, session: Session, references: Iterator[int]
    ) -> None:
        self.name = name
        self.target_id = target_id
        # The key of the session that opened it. No other sees it.
        self.owner = owner
        self.session = session
        self.console: deque[str] = deque(maxlen=MAX_CONSOLE_LINES)
        # What happened that the next result should mention.
        self.notes: deque[str] = deque(maxlen=10)
        self.next_dialog: tuple[bool, str | None] = (False, None)
        self.unreachable_url: str | None = None
        # Whether its latest navigation has been waited for, until it ended or timed out.
        self.is_settled = False
        self._loading = False
        self._references = references
        self._elements: dict[str, Element] = {}
        self._frame_sessions: dict[str, Session] = {}

    def prepare(self) -> None:
        self.session.post("Page.enable")
        self.session.post("Runtime.enable")
        # Otherwise a tab behind another is not drawn, and its timers crawl.
        self.session.post("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(WIDTH, HEIGHT)

    def resize(self, width: int, height: int) -> None:
        self.session.post(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def on_event(self, event: Message) -> None:
        match event.method:
            case "Page.frameStartedLoading" | "Page.frameStoppedLoading":
                if event.details()["frameId"] == self.target_id:
                    self._loading = event.method == "Page.frameStartedLoading"
                    self.is_settled &= not self._loading
            case "Page.frameNavigated" if (frame := event.details()["frame"])["id"] == self.target_id:
                self.unreachable_url = frame.get("unreachableUrl")
                self._elements, self._frame_sessions = {}, {}
            case "Page.javascriptDialogOpening":
                self._answer_dialog(event.details())
            case "Runtime.consoleAPICalled":
                call = event.details()
                words = (str(each.get("value", each.get("description", ""))) for each in call["args"])
                self.console.append(f"{call['type']}: {' '.join(words)}"[:500])
            case "Runtime.exceptionThrown":
                thrown = event.details()["exceptionDetails"]
                self.console.append(
                    f"error: {thrown.get('exception', {}).get('description', thrown['text'])}"[:500]
                )

    def element(self, reference: str | None) -> Element:
        if not reference:
            raise ToolError("Give ref, such as e12, from a snapshot.")
        if element := self._elements.get(reference.strip(" []@").lower().removeprefix("ref=")):
            return element
        raise ToolError(f"There is no {reference[:30]} on this page now. Take a new snapshot.")

    async def evaluate(self, expression: str) -> Any:
        return await self.session.script("evaluate", expression=expression)

    async def settle(self) -> None:
        """Wait for a navigation that has just been set off. A page that never ends loading is usable too."""
        with trio.move_on_after(LOAD_SECONDS) as waiting:
            while True:
                # A document that is being replaced rejects the question.
                with suppress(Rejected):
                    is_complete = await self.evaluate(_READY_STATE) == "complete"
                    if self.is_settled or (is_complete and not self._loading):
                        break
                await trio.sleep(0.05)
        self.is_settled = True
        if waiting.cancelled_caught:
            self.notes.append("The page is still loading.")

    async def snapshot(self, controls_only: bool, max_depth: int | None) -> str:
        """An element keeps its reference from one snapshot to the next."""
        known = {element: reference for reference, element in self._elements.items()}
        elements, lines = {}, []
        found = await self._outline(self.session, None, 0, itertools.count(1))
        if sum(line.is_frame for _, _, line in found) > MAX_FRAMES:
            self.notes.append(f"Only the first {MAX_FRAMES} frames are read.")
        for session, depth, line in found:
            reference = None
            if line.element is not None:
                element = Element(session, line.element)
                reference = known.get(element) or f"e{next(self._references)}"
                elements[reference] = element
            if line.is_control if controls_only else max_depth is None or depth <= max_depth:
                lines.append(line.format(0 if controls_only else depth, reference))
        self._elements = elements
        return "\n".join(lines)

    async def _outline(
        self, session: Session, frame_id: str | None, base: int, frames: Iterator[int]
    ) -> list[tuple[Session, int, Line]]:
        tree = await session.raw("Accessibility.getFullAXTree", frameId=frame_id)
        found = []
        for line in await trio.to_thread.run_sync(outline, tree):
            found.append((session, base + line.depth, line))
            if line.is_frame and line.element and next(frames) <= MAX_FRAMES:
                # One stuck advertisement must not cost the page its snapshot.
                with suppress(Rejected), trio.move_on_after(_FRAME_SECONDS):
                    node = (await session("DOM.describeNode", backendNodeId=line.element))["node"]
                    if inner := node.get("frameId"):
                        holder = session if "contentDocument" in node else await self._session_of(inner)
                        found += await self._outline(holder, inner, base + line.depth + 1, frames)
        return found

    async def _session_of(self, frame_id: str) -> Session:
        """A frame from another site lives in a process, and so a target, of its own."""
        if frame_id not in self._frame_sessions:
            self._frame_sessions[frame_id] = await self.session.attach(frame_id)
        return self._frame_sessions[frame_id]

    def forget_frame(self, frame_id: str) -> None:
        self._frame_sessions.pop(frame_id, None)

    def _answer_dialog(self, dialog: dict[str, Any]) -> None:
        """Answer a dialog at once, since an open one freezes its page."""
        if dialog["type"] == "beforeunload":
            self.session.post("Page.handleJavaScriptDialog", accept=True)
            return
        (accept, text), self.next_dialog = self.next_dialog, (False, None)
        self.session.post("Page.handleJavaScriptDialog", accept=accept, promptText=text)
        note = f"The page's {dialog['type']} {dialog['message'][:300]!r} was "
        if accept or dialog["type"] == "alert":
            self.notes.append(f"{note}accepted.")
        else:
            self.notes.append(f'{note}dismissed. To accept the next, first use "dialog" with accept.')

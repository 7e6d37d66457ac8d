"""The tabs that we opened in one browser, and the windows that they opened. Others are left alone."""

import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from clawtrio.tools.browser.cdp import Json, Message, Session
from clawtrio.tools.browser.tab import Tab
from clawtrio.tools.tool import ToolError

MAX_TABS = 12


class Tabs:
    """The open tabs of one browser. Each belongs to the session that opened it."""

    def __init__(
        self,
        browser: Session,
        context_id: str | None,
        nursery: trio.Nursery,
        may_read: Callable[[str], Awaitable[bool]],
    ) -> None:
        self.browser = browser
        self._context_id = context_id
        self._nursery = nursery
        self._may_read = may_read
        # By target id, the most recently used last.
        self._tabs: dict[str, Tab] = {}
        self._adopting: dict[str, trio.Event] = {}
        self._actions: dict[trio.CancelScope, Tab] = {}
        self._names = itertools.count(1)
        self._references = itertools.count(1)

    @property
    def any_open(self) -> bool:
        return bool(self._tabs)

    def of(self, owner: str) -> list[Tab]:
        """The current one last."""
        return [tab for tab in self._tabs.values() if tab.owner == owner]

    def choose(self, owner: str, name: str | None) -> Tab:
        """The named tab becomes the current one."""
        own = self.of(owner)
        if not (chosen := [tab for tab in own if not name or tab.name == name.strip().lower()]):
            names = ", ".join(tab.name for tab in own)
            raise ToolError(
                f"There is no such tab. Yours are: {names}." if own else 'No tab is open. Use "open".'
            )
        tab = self._tabs[chosen[-1].target_id] = self._tabs.pop(chosen[-1].target_id)
        return tab

    async def open(self, owner: str) -> Tab:
        created = await self.browser(
            "Target.createTarget", url="about:blank", browserContextId=self._context_id
        )
        tab = await self._attach(created["targetId"], owner)
        # Counted only now, since others may have been opened meanwhile.
        if self._tabs and len(self._tabs) + len(self._adopting) >= MAX_TABS:
            own = self.of(owner)
            # A session that hoards tabs loses its own.
            self.close(own[0] if len(own) > 1 else next(iter(self._tabs.values())))
        self._tabs[tab.target_id] = tab
        # Navigating while the tab's settings are still being applied can crash its renderer.
        with self.acting_on(tab):
            await tab.evaluate("0")
            return tab
        raise ToolError("The new tab crashed. The machine may be short of memory.")

    def close(self, tab: Tab) -> None:
        self._forget(tab.target_id)
        self.browser.post("Target.closeTarget", targetId=tab.target_id)

    @contextmanager
    def acting_on(self, tab: Tab) -> Iterator[trio.CancelScope]:
        """A tab that closes or crashes answers nothing more, so that cancels the block."""
        with trio.CancelScope() as scope:
            self._actions[scope] = tab
            try:
                yield scope
            finally:
                del self._actions[scope]

    async def describe(self, tab: Tab) -> Json:
        for adopted in list(self._adopting.values()):
            await adopted.wait()
        info = (await self.browser("Target.getTargetInfo", targetId=tab.target_id))["targetInfo"]
        return {"targetId": tab.name, "url": info["url"][:2000], "title": info["title"][:300]}

    def on_event(self, event: Message) -> None:
        match event.method:
            case "Target.targetCreated":
                info = event.details()["targetInfo"]
                if info["type"] == "page" and (opener := self._tabs.get(info.get("openerId", ""))):
                    self._on_popup(info["targetId"], opener)
            case "Target.targetDestroyed":
                self._forget(event.details()["targetId"])
            case "Target.targetCrashed" if crashed := self._tabs.get(event.details()["targetId"]):
                self.close(crashed)
            case "Fetch.requestPaused":
                self._nursery.start_soon(self._vet_file, event.details())
            case _:
                for tab in self._tabs.values():
                    if tab.session.id == event.session_id:
                        tab.on_event(event)

    def _on_popup(self, target_id: str, opener: Tab) -> None:
        if len(self._tabs) + len(self._adopting) >= MAX_TABS:
            self.browser.post("Target.closeTarget", targetId=target_id)
            opener.notes.append(f"A new tab was refused, since {MAX_TABS} are open. Close some.")
        else:
            self._adopting[target_id] = trio.Event()
            self._nursery.start_soon(self._adopt, target_id, opener)

    async def _adopt(self, target_id: str, opener: Tab) -> None:
        with suppress(ToolError):
            tab = await self._attach(target_id, opener.owner)
            # First, so that a page cannot change which tab is current.
            self._tabs = {target_id: tab, **self._tabs}
            opener.notes.append(f"The page opened the tab {tab.name}.")
        self._adopting.pop(target_id).set()

    async def _attach(self, target_id: str, owner: str) -> Tab:
        session = await self.browser.attach(target_id)
        tab = Tab(f"t{next(self._names)}", target_id, owner, session, self._references)
        tab.prepare()
        return tab

    def _forget(self, target_id: str) -> None:
        self._tabs.pop(target_id, None)
        for tab in self._tabs.values():
            tab.forget_frame(target_id)
        for scope, tab in self._actions.items():
            if tab.target_id == target_id:
                scope.cancel()

    async def _vet_file(self, paused: Json) -> None:
        if await self._may_read(paused["request"]["url"]):
            self.browser.post("Fetch.continueRequest", requestId=paused["requestId"])
        else:
            self.browser.post("Fetch.failRequest", requestId=paused["requestId"], errorReason="AccessDenied")

"""One call of the tool, on a browser that runs."""

from urllib.parse import urlsplit

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.tools.arguments import decode_arguments
from clawtrio.tools.browser import transfer
from clawtrio.tools.browser.acts import act
from clawtrio.tools.browser.cdp import Json
from clawtrio.tools.browser.parameters import Call, Request
from clawtrio.tools.browser.proxy import Proxy
from clawtrio.tools.browser.tab import Tab
from clawtrio.tools.browser.tabs import Tabs
from clawtrio.tools.tool import Context, ToolError

SNAPSHOT_CHARS = 20_000
EFFICIENT_CHARS = 10_000
MAX_SNAPSHOT_CHARS = 80_000


class Actions(msgspec.Struct, frozen=True):
    """Carries out the tool's actions for one session."""

    context: Context
    tabs: Tabs
    proxy: Proxy | None

    async def run(self, call: Call, url: str | None) -> object:
        """`url` has been vetted, and is given for `open` and `navigate`."""
        tabs, owner = self.tabs, self.context.caller.session_key
        if call.action in ("tabs", "start"):
            own = tabs.of(owner)
            return {
                "tabs": [await tabs.describe(tab) for tab in own],
                "current": own[-1].name if own else None,
            }
        request = _request_of(call)
        name = request.target_id or call.target_id
        is_new = call.action == "open" or bool(url and not name and not tabs.of(owner))
        tab = await tabs.open(owner) if is_new else tabs.choose(owner, name)
        if request.kind == "close":
            tabs.close(tab)
            return f"Closed {tab.name}."
        with tabs.acting_on(tab):
            try:
                return await (self._navigate(tab, url) if url else self._on(tab, call, request))
            except ToolError:
                if is_new:
                    tabs.close(tab)
                raise
        return f"The tab {tab.name} closed itself, or crashed."

    async def _navigate(self, tab: Tab, url: str) -> Json:
        try:
            outcome = await tab.session("Page.navigate", url=url)
        except trio.Cancelled:
            # While a navigation waits for its server, the tab answers nothing.
            tab.session.post("Page.stopLoading")
            raise
        if outcome.get("isDownload"):
            raise ToolError("That address is a file to download, which the browser does not do.")
        await tab.settle()
        if error := outcome.get("errorText"):
            raise ToolError(self._why_unreachable(tab.unreachable_url or url, error))
        return await self._state(tab)

    async def _on(self, tab: Tab, call: Call, request: Request) -> object:
        value = None
        if call.action in ("snapshot", "screenshot", "pdf") and not tab.is_settled:
            await tab.settle()
        match call.action:
            case "snapshot":
                return await self._snapshot(tab, call)
            case "screenshot":
                return await transfer.screenshot(self.context, tab, call)
            case "pdf":
                return await transfer.pdf(self.context, tab)
            case "console":
                return {"messages": list(tab.console)}
            case "dialog":
                tab.next_dialog = (call.accept, call.prompt_text)
                return f"The page's next dialog will be {'accepted' if call.accept else 'dismissed'}."
            case "focus":
                await tab.session("Page.bringToFront")
            case "upload":
                await transfer.upload(self.context, tab, call)
            case _:
                value = await act(tab, request)
        await tab.settle()
        state = await self._state(tab)
        return state if value is None else f"{_json(state)}\n{value}"

    async def _snapshot(self, tab: Tab, call: Call) -> str:
        is_efficient = call.mode == "efficient"
        text = await tab.snapshot(call.interactive or is_efficient, call.depth)
        size = min(
            call.max_chars or (EFFICIENT_CHARS if is_efficient else SNAPSHOT_CHARS), MAX_SNAPSHOT_CHARS
        )
        part = text[call.offset : call.offset + size]
        if call.offset + size < len(text):
            part = part[: part.rfind("\n") + 1] or part
            part += f"\n[{len(text):,} characters in all. Continue with offset {call.offset + len(part)}.]"
        return f"{_json(await self._state(tab))}\n{part or '(nothing)'}"

    async def _state(self, tab: Tab) -> Json:
        state = await self.tabs.describe(tab)
        if tab.unreachable_url:
            tab.notes.append(self._why_unreachable(tab.unreachable_url, "it did not load"))
        if tab.notes:
            state["notes"] = list(tab.notes)
            tab.notes.clear()
        return state

    def _why_unreachable(self, url: str, error: str) -> str:
        if self.proxy and "ERR_PROXY_CONNECTION_FAILED" in error:
            return (
                f"The browser cannot reach the gateway's proxy at {self.proxy.url}, which guards private "
                "addresses. Open or forward that port (browser.proxyPort fixes it)."
            )
        try:
            parts = urlsplit(url)
            place = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            place = "", 0
        failure = self.proxy.failure(*place) if self.proxy else None
        if failure and failure.fault == "forbidden":
            return (
                f"{place[0]}:{place[1]} is a private address. The owner can allow it in browser.allowHosts, "
                "and share that with browser.sharedWith."
            )
        return f"Cannot open {url[:200]}: {failure or error}."


def _request_of(call: Call) -> Request:
    if call.action != "act":
        return msgspec.structs.replace(call, kind=call.action)
    return decode_arguments(Request, call.request) if call.request else call


def _json(value: object) -> str:
    return jsonio.dumps(value).decode()

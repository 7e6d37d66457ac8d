"""One home's browser, from its first use until it has been idle for long enough."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import trio

from clawtrio.config import required
from clawtrio.config.schema.browser import Browser
from clawtrio.errors import UserError, first_cause
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.websocket import open_websocket
from clawtrio.person import Role
from clawtrio.tools.browser.cdp import MAX_MESSAGE_BYTES, Transport, open_cdp
from clawtrio.tools.browser.launch import NO_BYPASS, launch
from clawtrio.tools.browser.proxy import Proxy
from clawtrio.tools.browser.remote import socket_url
from clawtrio.tools.browser.tabs import Tabs
from clawtrio.tools.replies import Future
from clawtrio.tools.tool import ToolError

log = logging.getLogger(__name__)

START_SECONDS = 90


class Instance:
    """One Chromium process, or one connection to a remote browser."""

    def __init__(
        self,
        settings: Browser,
        profile: Path,
        role: Role,
        proxy: Proxy | None,
        may_read: Callable[[str], Awaitable[bool]],
    ) -> None:
        self.proxy = proxy
        self.role = role
        self.used_at = trio.current_time()
        self.tabs: Future[Tabs] = Future()
        self.ended = trio.Event()
        self.settings = settings
        self._profile = profile
        self._may_read = may_read
        self._lifetime = trio.CancelScope()
        self._users = 0

    @property
    def is_ending(self) -> bool:
        return self._lifetime.cancel_called

    @property
    def is_idle(self) -> bool:
        return not self._users

    def stop(self) -> None:
        self._lifetime.cancel()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        self._lifetime.deadline = math.inf
        try:
            yield
        finally:
            self._users -= 1
            self.used_at = trio.current_time()
            if not self._users:
                self._lifetime.deadline = self.used_at + self.settings.idle_minutes * 60

    async def run(self) -> None:
        """A failure ends this browser alone. Nothing restarts it but the next call."""
        problem = "The browser was stopped as it started. Try again."
        try:
            with self._lifetime, trio.move_on_after(START_SECONDS) as starting:
                await self._serve(starting)
            if starting.cancelled_caught:
                problem = f"The browser did not start in {START_SECONDS} s."
        except* Exception as group:
            error = first_cause(group)
            is_known = isinstance(error, ToolError | UserError | HttpError | OSError)
            problem = str(error) if is_known else "The browser failed. The gateway's log has the details."
            if isinstance(error, HttpError) and self.settings.cdp_url:
                problem = f"The browser at browser.cdpUrl cannot be used: {error}. Check that it runs."
            log.warning("The browser has ended: %s", problem, exc_info=None if is_known else error)
        finally:
            self.stop()
            self.tabs.settle(ToolError(problem))
            self.ended.set()

    async def _serve(self, starting: trio.CancelScope) -> None:
        settings, proxy_url = self.settings, self.proxy.url if self.proxy else None
        async with AsyncExitStack() as stack:
            transport: Transport
            if settings.cdp_url:
                http = await stack.enter_async_context(HttpClient())
                url = await socket_url(http, required(settings.cdp_url))
                transport = await stack.enter_async_context(
                    open_websocket(http, url, max_bytes=MAX_MESSAGE_BYTES)
                )
            else:
                transport = await stack.enter_async_context(launch(settings, self._profile, proxy_url))
            # Calls that come while it closes must wait for its successor.
            stack.callback(self.stop)
            browser = await stack.enter_async_context(open_cdp(transport))
            context_id = None
            if settings.cdp_url:
                # Apart from its owner's tabs and cookies, and from other homes'.
                context = await browser(
                    "Target.createBrowserContext",
                    disposeOnDetach=True,
                    proxyServer=proxy_url,
                    proxyBypassList=proxy_url and NO_BYPASS,
                )
                context_id = context["browserContextId"]
            else:
                await browser("Fetch.enable", patterns=[{"urlPattern": "file:*"}])
            nursery = await stack.enter_async_context(trio.open_nursery())
            tabs = Tabs(browser, context_id, nursery, self._may_read)
            browser.connection.on_event = tabs.on_event
            await browser("Browser.setDownloadBehavior", behavior="deny", browserContextId=context_id)
            await browser("Target.setDiscoverTargets", discover=True)
            starting.deadline = math.inf
            self.tabs.settle(tabs)
            await trio.sleep_forever()

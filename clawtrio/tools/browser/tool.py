"""The tool itself: who may use it, and which browser serves them."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import trio

from clawtrio.config import Config, normalise_agent_id, required
from clawtrio.config.schema.browser import Browser
from clawtrio.net.errors import HttpError
from clawtrio.ports import Caller
from clawtrio.tools.browser.actions import Actions
from clawtrio.tools.browser.guard import full_url
from clawtrio.tools.browser.instance import Instance
from clawtrio.tools.browser.parameters import DESCRIPTION, Call, shown_schema
from clawtrio.tools.browser.proxy import Proxy
from clawtrio.tools.browser.remote import both_ends
from clawtrio.tools.browser.transfer import require_reading
from clawtrio.tools.private_paths import PrivatePaths
from clawtrio.tools.tool import Context, Tool, ToolError

_LOOPBACK = "127.0.0.1"
_OFF = Browser(enabled=False)


class BrowserTool:
    """The tool source for `browser`. It starts one browser for each agent, on first use."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._config: Config
        self._settings = _OFF
        # By the name of their profile.
        self._instances: dict[str, Instance] = {}
        # One proxy for all browsers, so that a fixed port will do. It lives as long as they do.
        self._proxy: Proxy | None = None
        self._starting = trio.Lock()
        self._tool = Tool("browser", DESCRIPTION, Call, self._run, self._is_available, shown_schema())

    def reconfigure(self, config: Config) -> None:
        """Browsers end on any change, so that no open connection outlives the rule that allowed it."""
        self._config = config
        if (settings := config.browser or _OFF) != self._settings:
            self._settings = settings
            self._drop_proxy()
            for instance in self._instances.values():
                instance.stop()

    async def tools(self, context: Context) -> list[Tool[Any]]:
        return [self._tool]

    def _is_available(self, context: Context) -> bool:
        return self._settings.enabled and (not context.place.sandboxed or _may_use_host(context))

    async def _run(self, context: Context, call: Call) -> object:
        profile = _profile_name(context)
        running = self._instances.get(profile)
        if call.action in ("status", "profiles"):
            is_running = bool(running and not running.is_ending)
            return {"running": is_running, "profile": profile, "remote": bool(self._settings.cdp_url)}
        if call.action == "stop":
            return await self._stop(running, context.caller.session_key)
        url = await self._vetted_url(context, call) if call.action in ("open", "navigate") else None
        if not (url or call.action == "start") and (running is None or running.is_ending):
            if call.action == "tabs":
                return {"tabs": [], "current": None}
            raise ToolError('No tab is open; the browser closes when it is idle. Use "open".')
        instance = await self._instance(context)
        with instance.in_use():
            actions = Actions(context, await instance.tabs.get(), instance.proxy)
            seconds = min(call.timeout_ms / 1000 or float("inf"), self._settings.timeout_seconds)
            with trio.move_on_after(seconds):
                return await actions.run(call, url)
        raise ToolError(
            f"That did not happen in {seconds:g} s. Take a snapshot, or close the tab if it is stuck."
        )

    async def _stop(self, instance: Instance | None, owner: str) -> str:
        if instance and not instance.is_ending:
            tabs = await instance.tabs.get()
            for tab in tabs.of(owner):
                tabs.close(tab)
            if tabs.any_open:
                return "Your tabs are closed. The browser stays, for another session."
            instance.stop()
            await instance.ended.wait()
        return "The browser is stopped."

    async def _vetted_url(self, context: Context, call: Call) -> str:
        url = full_url(call.target_url or call.url or "")
        if url.startswith("file:"):
            require_reading(context)
            if problem := await self._file_problem(context.caller, context.place.sandboxed, url):
                raise ToolError(f"The browser does not open that file: {problem}.")
        return url

    async def _file_problem(self, caller: Caller, sandboxed: bool, url: str) -> str | None:
        if not self._settings.allow_files:
            return "browser.allowFiles is not set"
        if sandboxed or self._settings.cdp_url:
            return "browser.allowFiles holds neither in a sandbox nor with browser.cdpUrl"
        if await trio.to_thread.run_sync(_is_private, self._config, caller, url):
            return "the gateway's settings, keys and sessions are private"
        return None

    async def _may_read(self, caller: Caller, sandboxed: bool, url: str) -> bool:
        return not await self._file_problem(caller, sandboxed, url)

    async def _instance(self, context: Context) -> Instance:
        name = _profile_name(context)
        async with self._starting:
            while (instance := self._instances.get(name)) is None or instance.is_ending:
                if instance:
                    # Two browsers cannot share a profile.
                    await instance.ended.wait()
                if not self._settings.enabled:
                    raise ToolError("The browser has been switched off in the config.")
                settings = self._settings
                proxy = (
                    None if settings.allow_private_network else self._proxy or await self._new_proxy(settings)
                )
                if settings is not self._settings:
                    if proxy:
                        proxy.stop()
                    continue
                self._proxy = proxy
                profile = context.config.paths.state_dir / "browser" / "agents" / name
                may_read = partial(self._may_read, context.caller, context.place.sandboxed)
                self._instances[name] = Instance(settings, profile, proxy, may_read)
                self._nursery.start_soon(self._keep, name, self._instances[name])
        return instance

    async def _new_proxy(self, settings: Browser) -> Proxy:
        ends = (_LOOPBACK, _LOOPBACK)
        if settings.cdp_url:
            try:
                with trio.fail_after(settings.timeout_seconds):
                    ends = await both_ends(required(settings.cdp_url))
            except (HttpError, trio.TooSlowError) as error:
                reason = str(error) or "no answer"
                raise ToolError(
                    f"The browser at browser.cdpUrl cannot be used: {reason}. Check that it runs."
                ) from None
        proxy = Proxy(settings, *ends)
        await proxy.start(self._nursery)
        return proxy

    async def _keep(self, name: str, instance: Instance) -> None:
        await instance.run()
        del self._instances[name]
        if not self._instances:
            self._drop_proxy()

    def _drop_proxy(self) -> None:
        if self._proxy:
            self._proxy.stop()
            self._proxy = None


def _profile_name(context: Context) -> str:
    """An agent's sandboxed sessions are less trusted, so they do not share its logins."""
    return context.caller.agent_id + (".sandboxed" if context.place.sandboxed else "")


def _may_use_host(context: Context) -> bool:
    agents = context.config.agents
    own = [entry.sandbox for entry in agents.list if normalise_agent_id(entry.id) == context.caller.agent_id]
    choices = (each.browser.allow_host_control for each in (*own[:1], agents.defaults.sandbox))
    return next((choice for choice in choices if choice is not None), False)


def _is_private(config: Config, caller: Caller, url: str) -> bool:
    try:
        return Path(os.path.realpath(unquote(urlsplit(url).path, errors="surrogateescape"))) in PrivatePaths(
            config, caller.agent_id, caller.seat
        )
    except ValueError:
        return True

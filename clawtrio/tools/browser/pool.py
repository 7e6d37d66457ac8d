"""The running browsers: at most `browser.maxRunning`, and the proxies that they go through."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from msgspec.structs import replace

from clawtrio.config import required
from clawtrio.config.schema.browser import Browser
from clawtrio.net.errors import HttpError
from clawtrio.net.network import current_network
from clawtrio.person import ROLES, Role
from clawtrio.tools.browser.instance import Instance
from clawtrio.tools.browser.proxy import Proxy
from clawtrio.tools.browser.remote import both_ends
from clawtrio.tools.tool import ToolError

_LOOPBACK = "127.0.0.1"


class Pool:
    """Starts a profile's browser on first use, and ends an idle one where that needs its place."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._instances: dict[Path, Instance] = {}
        # Browsers with the same reach share a proxy, so that a fixed port will do.
        self._proxies: dict[Browser, Proxy] = {}
        self._starting_proxy = trio.Lock()
        self._changed = trio.lowlevel.ParkingLot()

    def running(self, profile: Path, settings: Browser) -> Instance | None:
        """One that was started with other settings does not count: it may reach further."""
        instance = self._instances.get(profile)
        return instance if instance and not instance.is_ending and instance.settings == settings else None

    def stop(self) -> None:
        for instance in self._instances.values():
            instance.stop()
        self._stop_proxies()

    async def close_under(self, folders: Collection[Path]) -> None:
        for profile, instance in list(self._instances.items()):
            if any(map(profile.is_relative_to, folders)):
                instance.stop()
                await instance.ended.wait()

    @asynccontextmanager
    async def use(
        self,
        profile: Path,
        role: Role,
        current_settings: Callable[[], Browser],
        may_read: Callable[[str], Awaitable[bool]],
    ) -> AsyncIterator[Instance]:
        deadline = trio.current_time() + current_settings().timeout_seconds
        # Each wait is followed by a new look, since the config and the other browsers may have changed.
        while (instance := self.running(profile, settings := current_settings())) is None:
            reach = replace(settings, allow_files=False)
            if not settings.enabled:
                raise ToolError("The browser has been switched off in the config.")
            if other := self._instances.get(profile):
                # Two browsers cannot share a profile.
                other.stop()
                await other.ended.wait()
            elif len(self._instances) >= settings.max_running:
                await self._make_room(deadline)
            elif _needs_proxy(settings) and reach not in self._proxies:
                await self._start_proxy(reach, lambda: current_settings() == settings)
            else:
                self._instances[profile] = Instance(
                    settings, profile, role, self._proxies.get(reach), may_read
                )
                self._nursery.start_soon(self._keep, profile)
        try:
            with instance.in_use():
                yield instance
        finally:
            self._changed.unpark_all()

    async def _make_room(self, deadline: float) -> None:
        """The lowest role gives way first, so that strangers mostly close each other's tabs."""
        idle = [each for each in self._instances.values() if each.is_idle]
        if idle and not any(each.is_ending for each in self._instances.values()):
            min(idle, key=lambda each: (ROLES.index(each.role), each.used_at)).stop()
        with trio.move_on_at(deadline):
            return await self._changed.park()
        raise ToolError("Other chats are using every browser that browser.maxRunning allows. Try again soon.")

    async def _start_proxy(self, reach: Browser, is_wanted: Callable[[], bool]) -> None:
        async with self._starting_proxy:
            if reach not in self._proxies:
                proxy = Proxy(reach, *await _ends(reach))
                await proxy.start(self._nursery)
                if is_wanted():
                    self._proxies[reach] = proxy
                else:
                    proxy.stop()

    async def _keep(self, profile: Path) -> None:
        await self._instances[profile].run()
        del self._instances[profile]
        if not self._instances:
            self._stop_proxies()
        self._changed.unpark_all()

    def _stop_proxies(self) -> None:
        while self._proxies:
            self._proxies.popitem()[1].stop()


def _needs_proxy(settings: Browser) -> bool:
    """For the guard, or to reach the owner's proxy: Chromium cannot be given a login for one."""
    return not settings.allow_private_network or (not settings.cdp_url and current_network().has_proxy)


async def _ends(settings: Browser) -> tuple[str, str]:
    """The address that the proxy listens on, and the only one that it serves."""
    if not settings.cdp_url:
        return _LOOPBACK, _LOOPBACK
    try:
        with trio.fail_after(settings.timeout_seconds):
            return await both_ends(required(settings.cdp_url))
    except (HttpError, trio.TooSlowError) as error:
        reason = str(error) or "no answer"
        raise ToolError(
            f"The browser at browser.cdpUrl cannot be used: {reason}. Check that it runs."
        ) from None

"""A container for each scope and home: started on first use, replaced on a change, pruned when idle."""

import contextlib
import logging
import math
import os
import weakref
from pathlib import Path

import msgspec
import trio

from clawtrio.clock import now_ms
from clawtrio.config import Config
from clawtrio.config.schema.sandbox import Prune
from clawtrio.errors import UserError
from clawtrio.sandbox import folders, inventory, shares
from clawtrio.sandbox.container import Container
from clawtrio.sandbox.engine import Engine, Refused, ignore_missing
from clawtrio.sandbox.images import Images, recipe
from clawtrio.sandbox.jobs import SharedJobs
from clawtrio.sandbox.options import EngineTraits, Options, default_user, sandbox_options
from clawtrio.sandbox.settings import Plan, digest, prune_of, sandboxed_agents
from clawtrio.wakeup import Wakeup

log = logging.getLogger(__name__)

MAX_RUNNING = 16
_HOUR = 3600
_RECORD_USE_SECONDS = 60


class _Started(msgspec.Struct):
    """A container that this gateway has started, and when it was last used."""

    plan: Plan
    container: Container
    settings_hash: str
    used_at: float
    recorded_at: float = -math.inf


def prune_at_ms(found: inventory.ContainerInfo, prune: Prune) -> float:
    idle = found.last_used_at_ms + (prune.idle_hours or math.inf) * _HOUR * 1000
    return min(idle, found.created_at_ms + (prune.max_age_days or math.inf) * 24 * _HOUR * 1000)


class Pool:
    """Starts, reuses and prunes the sandbox containers."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._state_dir = config.paths.state_dir
        self._engine = Engine(config.environment)
        self._by_name: dict[str, _Started] = {}
        self._locks: weakref.WeakValueDictionary[str, trio.Lock] = weakref.WeakValueDictionary()
        self._workers: tuple[SharedJobs[_Started], Images] | None = None
        self._is_running = trio.Event()
        self._changed = Wakeup()

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._changed.set()

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                images = Images(self._engine, self._state_dir, nursery)
                self._workers = SharedJobs(nursery), images
                self._is_running.set()
                while True:
                    await self._changed.wait(await self._prune(images))
        finally:
            self._workers = None
            for name in list(self._by_name):
                self._release(name)

    async def container(self, plan: Plan) -> Container:
        started = self._by_name.get(plan.name)
        if started is None or started.container.closed or started.plan != plan:
            with trio.move_on_after(5):
                await self._is_running.wait()
            if self._workers is None:
                raise UserError("Sandboxes are not running in this process. Restart the gateway.")
            jobs, images = self._workers
            started = await jobs.join(digest(plan), lambda: self._start(plan, images))
        started.used_at = trio.current_time()
        if started.used_at - started.recorded_at > _RECORD_USE_SECONDS:
            started.recorded_at = started.used_at
            with contextlib.suppress(OSError):
                await trio.to_thread.run_sync(os.utime, folders.records(self._state_dir) / plan.name)
        return started.container

    async def share(self, plan: Plan, source: Path) -> Path:
        def copy() -> Path:
            shared = folders.make_shared_folder(self._state_dir, plan)
            return shares.share(source, shared, plan.untrusted)

        async with self._lock(f"{plan.copies}/shared"):
            return await trio.to_thread.run_sync(copy)

    def _lock(self, name: str) -> trio.Lock:
        return self._locks.setdefault(name, trio.Lock())

    def _release(self, name: str) -> None:
        if started := self._by_name.pop(name, None):
            started.container.close()

    async def _start(self, plan: Plan, images: Images) -> _Started:
        shared = folders.shared_folder(self._state_dir, plan.copies)
        # Mistakes in the settings are reported even while the engine is down.
        await trio.to_thread.run_sync(sandbox_options, plan, shared, EngineTraits())
        await trio.to_thread.run_sync(folders.prepare, plan, self._config)
        info, version = await self._engine.call(lambda api: (api.info(), api.version()))
        traits = EngineTraits.of(info, version)
        options = await trio.to_thread.run_sync(sandbox_options, plan, shared, traits)
        if plan.docker.memory and not info.get("MemoryLimit"):
            raise UserError(
                "This Docker cannot enforce sandbox.docker.memory. Remove that setting, or turn on the "
                "memory cgroup (on a Raspberry Pi, add cgroup_enable=memory to cmdline.txt)."
            )
        options["User"] = (plan.docker.user or "").strip() or default_user(traits)
        options["Image"], image_id = await images.ready(plan.docker)
        settings_hash = digest(options, image_id)
        async with self._lock(plan.name):
            started = self._by_name.get(plan.name)
            if started and started.settings_hash == settings_hash and not started.container.closed:
                started.plan = plan
                return started
            self._release(plan.name)
            self._evict_idle()
            container_id = await self._stopped_container(plan, options, settings_hash)
            try:
                container = await Container.start(self._engine, container_id)
            except UserError:
                with contextlib.suppress(UserError):
                    await inventory.remove(self._engine, container_id)
                raise
            started = self._by_name[plan.name] = _Started(plan, container, settings_hash, trio.current_time())
        self._changed.set()
        return started

    def _evict_idle(self) -> None:
        idle = sorted(
            (started.used_at, name) for name, started in self._by_name.items() if not started.container.busy
        )
        for _, name in idle[: max(0, len(self._by_name) + 1 - MAX_RUNNING)]:
            self._release(name)

    async def _stopped_container(self, plan: Plan, options: Options, settings_hash: str) -> str:
        for found in await inventory.containers(self._engine, self._state_dir, plan.name):
            if found.settings_hash == settings_hash:
                await self._stop(found)
                return found.id
            log.info("Replacing the container %s, since its settings or image changed", plan.name)
            await inventory.remove(self._engine, found.id)
        labels = {
            inventory.OWNER: str(self._state_dir),
            inventory.NAME: plan.name,
            inventory.SCOPE: plan.scope_key,
            inventory.AGENT: plan.agent_id or "",
            inventory.SETTINGS: settings_hash,
        }
        try:
            return await self._engine.create(plan.name, {**options, "Labels": labels})
        except Refused as error:
            raise UserError(f"Cannot create the sandbox; check sandbox.docker. {error}") from error

    async def _stop(self, found: inventory.ContainerInfo) -> None:
        if found.running:
            with ignore_missing():
                await self._engine.call(lambda api: api.stop(found.id, timeout=0))

    async def _prune(self, images: Images) -> float:
        """Stop what an earlier gateway left and remove what is due. Returns the seconds until the next."""
        pause = 24.0 * _HOUR
        records = folders.records(self._state_dir)
        for shared in await trio.to_thread.run_sync(lambda: list(records.glob("*/shared"))):
            async with self._lock(f"{shared.parent.name}/shared"):
                with contextlib.suppress(OSError):
                    await trio.to_thread.run_sync(shares.drop_unused, shared)
        if not await trio.Path(records).exists():
            return pause  # No container was ever made, so Docker need not be asked.
        try:
            for found in await inventory.containers(self._engine, self._state_dir):
                if found.name not in images.building:
                    pause = min(pause, await self._prune_one(found))
            wanted = {recipe(settings.docker) for settings in sandboxed_agents(self._config).values()}
            for tag, made_from in (await inventory.setup_images(self._engine, self._state_dir)).items():
                if made_from not in wanted:
                    await inventory.remove_image(self._engine, tag)
        except UserError as error:
            log.warning("Idle sandboxes were not pruned. %s", error)
            return _HOUR
        return pause

    async def _prune_one(self, found: inventory.ContainerInfo) -> float:
        async with self._lock(found.name):
            started = self._by_name.get(found.name)
            left = (prune_at_ms(found, prune_of(self._config, found.agent_id)) - now_ms()) / 1000
            if left > 0 and found.scope_key:
                if started is None:
                    await self._stop(found)
                return left
            if started and (
                started.container.busy or trio.current_time() - started.used_at < _RECORD_USE_SECONDS
            ):
                return _HOUR
            self._release(found.name)
            await inventory.remove(self._engine, found.id)
            log.info("Pruned the container %s", found.name)
            return math.inf

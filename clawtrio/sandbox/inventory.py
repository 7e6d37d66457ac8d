"""The containers and images that belong to a state directory. Docker's labels are the only record."""

import contextlib
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.sandbox.engine import Engine, ignore_missing
from clawtrio.sandbox.folders import records, records_of

OWNER = "clawtrio.stateDir"
NAME = "clawtrio.name"
SCOPE = "clawtrio.scope"
AGENT = "clawtrio.agent"
SETTINGS = "clawtrio.settings"
RECIPE = "clawtrio.recipe"

SETUP_REPOSITORY = "clawtrio-setup"


class ContainerInfo(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    name: str
    # Empty for a container in which an image is being built.
    scope_key: str
    agent_id: str | None
    image: str
    running: bool
    settings_hash: str
    created_at_ms: int
    last_used_at_ms: int


async def containers(engine: Engine, state_dir: Path, name: str | None = None) -> list[ContainerInfo]:
    wanted = [f"{OWNER}={state_dir}", *([f"{NAME}={name}"] if name else [])]
    listed = await engine.call(lambda api: api.containers(all=True, filters={"label": wanted}))
    found = []
    for each in listed:
        labels = each["Labels"]
        # Someone else's container inherits our labels from an image that we built, but not our name.
        if f"/{labels.get(NAME)}" not in each["Names"]:
            continue
        used = each["Created"]
        with contextlib.suppress(OSError):
            used = max(used, (await trio.Path(records(state_dir) / labels[NAME]).stat()).st_mtime)
        found.append(
            ContainerInfo(
                id=each["Id"],
                name=labels[NAME],
                scope_key=labels.get(SCOPE, ""),
                agent_id=labels.get(AGENT) or None,
                image=each["Image"],
                running=each["State"] in ("running", "paused"),
                settings_hash=labels.get(SETTINGS, ""),
                created_at_ms=each["Created"] * 1000,
                last_used_at_ms=int(used * 1000),
            )
        )
    return sorted(found, key=lambda each: each.name)


async def remove(engine: Engine, container: str) -> None:
    with ignore_missing():
        await engine.call(lambda api: api.remove_container(container, v=True, force=True))


async def remove_homes(config: Config, homes: Collection[str]) -> list[str]:
    """Remove these homes' containers and the copies of their attachments. Returns the containers' names.

    Docker is asked only if one of them used a sandbox. If it cannot be reached, the copies are still
    deleted, UserError is raised, and a later call removes the containers.
    """
    state_dir = config.paths.state_dir
    own = await trio.to_thread.run_sync(records_of, state_dir, homes)
    if not own:
        return []
    for record in own:
        with contextlib.suppress(FileNotFoundError):
            await trio.to_thread.run_sync(shutil.rmtree, record / "shared")
    engine, names = Engine(config.environment), {record.name for record in own}
    chosen = [found for found in await containers(engine, state_dir) if found.name in names]
    for found in chosen:
        await remove(engine, found.id)
    for record in own:
        await trio.to_thread.run_sync(shutil.rmtree, record)
    return [found.name for found in chosen]


async def setup_images(engine: Engine, state_dir: Path) -> dict[str, str]:
    """Each one's tag and recipe."""
    listed = await engine.call(lambda api: api.images(filters={"label": f"{OWNER}={state_dir}"}))
    return {
        tag: each["Labels"].get(RECIPE, "")
        for each in listed
        for tag in each["RepoTags"] or ()
        if tag.removeprefix("localhost/").startswith(f"{SETUP_REPOSITORY}:")
    }


async def remove_image(engine: Engine, tag: str) -> None:
    """Remove an image, unless a container still uses it."""
    with ignore_missing():
        await engine.call(lambda api: api.remove_image(tag))


async def discard(engine: Engine, state_dir: Path, chosen: Sequence[ContainerInfo]) -> None:
    """Remove these containers and their images, so that their `setupCommand` runs again.

    An image that another container still uses stays.
    """
    for found in chosen:
        await remove(engine, found.id)
    for tag in await setup_images(engine, state_dir):
        if tag in {found.image for found in chosen}:
            await remove_image(engine, tag)

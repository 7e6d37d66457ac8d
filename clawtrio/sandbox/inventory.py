"""The containers and images that belong to a state directory. Docker's labels are the only record."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import trio

from clawtrio.sandbox.engine import Engine, ignore_missing
from clawtrio.sandbox.folders import records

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

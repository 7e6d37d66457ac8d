"""Builds the default image, and the image that results from a `setupCommand`.

A command runs in a scratch container, which is then committed under a tag. The tag is the only record
that it ran: a failure or a crash before the commit leaves nothing, and Docker removes the container.
"""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from clawtrio.config.schema.sandbox import Docker
from clawtrio.errors import UserError
from clawtrio.sandbox import inventory
from clawtrio.sandbox.container import Container, in_shell
from clawtrio.sandbox.engine import Engine, Refused, ignore_missing
from clawtrio.sandbox.jobs import SharedJobs
from clawtrio.sandbox.options import setup_options
from clawtrio.sandbox.settings import DEFAULT_IMAGE, digest

if TYPE_CHECKING:
    from docker import APIClient

log = logging.getLogger(__name__)

BASE_IMAGE = "debian:bookworm-slim"
BUILD_SECONDS = 30 * 60
_INSTALL = (
    "apt-get update && apt-get install -y --no-install-recommends "
    "bash ca-certificates curl git jq procps python3 ripgrep && rm -rf /var/lib/apt/lists/*"
)
_SHOWN_BYTES = 2000
_PROGRESS_SECONDS = 5


def recipe(docker: Docker) -> str:
    return digest(docker.image, docker.setup_command, docker.env)


class Images:
    """Finds or builds the image for a sandbox's settings. Callers that need the same one share a build."""

    def __init__(self, engine: Engine, state_dir: Path, nursery: trio.Nursery) -> None:
        self._engine = engine
        self._state_dir = state_dir
        self._builds: SharedJobs[str] = SharedJobs(nursery)
        # The names of the scratch containers in use.
        self.building: set[str] = set()

    async def ready(self, docker: Docker) -> tuple[str, str]:
        """The name and id of the image to run."""
        name = (docker.image or DEFAULT_IMAGE).strip()
        if name == DEFAULT_IMAGE:
            image = await self._builds.join(name, lambda: self._default(docker))
        elif not (image := await self._id(name)):
            raise UserError(
                f"Docker has no image {name}. Build it or run `docker pull {name}`, "
                "or remove sandbox.docker.image to use the default."
            )
        if not (docker.setup_command or "").strip():
            return name, image
        tag = f"{inventory.SETUP_REPOSITORY}:{digest(self._state_dir, image, recipe(docker))}"
        return tag, await self._builds.join(tag, lambda: self._set_up(docker, image, tag))

    async def _id(self, name: str) -> str:
        with ignore_missing():
            image = await self._engine.call(lambda api: api.inspect_image(name))  # type: ignore[no-untyped-call]
            return str(image["Id"])
        return ""

    async def _default(self, docker: Docker) -> str:
        if image := await self._id(DEFAULT_IMAGE):
            return image
        if not await self._id(BASE_IMAGE):
            log.info("Downloading %s for the sandbox", BASE_IMAGE)
            try:
                await self._engine.call(_pull_base, BUILD_SECONDS)
            except Refused as error:
                raise UserError(
                    f"Cannot download {BASE_IMAGE} for the sandbox. {error}. "
                    "Check the network, or set sandbox.docker.image to an image that is here."
                ) from error
        # Every agent uses the result, so it is built without any one agent's variables.
        plain = Docker(network=docker.network, dns=docker.dns)
        return await self._build(
            "Building the default sandbox image", BASE_IMAGE, DEFAULT_IMAGE, _INSTALL, plain
        )

    async def _set_up(self, docker: Docker, base: str, tag: str) -> str:
        command = docker.setup_command or ""
        return await self._id(tag) or await self._build(
            "sandbox.docker.setupCommand", base, tag, command, docker
        )

    async def _build(self, what: str, base: str, tag: str, command: str, docker: Docker) -> str:
        name = f"clawtrio-setup-{digest(self._state_dir, tag)}"
        labels = {
            inventory.OWNER: str(self._state_dir),
            inventory.NAME: name,
            inventory.RECIPE: recipe(docker),
        }
        options = {**setup_options(docker), "Image": base, "Labels": labels}
        env = {"DEBIAN_FRONTEND": "noninteractive", **(docker.env or {}), "HOME": "/root"}
        log.info("%s: started", what)
        self.building.add(name)
        try:
            await inventory.remove(self._engine, name)
            created = await self._engine.create(name, options)
            with contextlib.closing(await Container.start(self._engine, created)) as container:
                await _run(container, what, command, env, docker)
                repository, _, version = tag.partition(":")
                image = await self._engine.call(
                    lambda api: api.commit(container.id, repository, version, changes='CMD ["/bin/sh"]'),
                    BUILD_SECONDS,
                )
        finally:
            self.building.discard(name)
            with trio.move_on_after(5, shield=True), contextlib.suppress(UserError):
                await inventory.remove(self._engine, name)
        log.info("%s: done, kept as %s", what, tag)
        return str(image["Id"])


async def _run(container: Container, what: str, command: str, env: Mapping[str, str], docker: Docker) -> None:
    tail, logged = b"", trio.current_time()
    outcome = f"did not finish within {BUILD_SECONDS // 60} minutes"
    with trio.move_on_after(BUILD_SECONDS):
        async with container.run(in_shell(command), env=env) as process:
            await process.close_input()
            while output := await process.receive_some():
                tail = (tail + output)[-_SHOWN_BYTES:]
                if trio.current_time() - logged > _PROGRESS_SECONDS:
                    logged = trio.current_time()
                    log.info("%s: %s", what, _shown(tail, docker).rpartition("\n")[2])
            if (status := await process.wait()) == 0:
                return
            outcome = f"failed with status {status}"
    network = "Docker's default network" if docker.network == "none" else f"the network {docker.network}"
    memory = f", within sandbox.docker.memory ({docker.memory})" if docker.memory else ""
    message = (
        f"{what} {outcome}, so there is no sandbox to run tools in. It ran as root on {network}{memory}, "
        f"without the workspace or binds. Its last output:\n{_shown(tail, docker) or '(none)'}"
    )
    log.warning("%s", message)
    raise UserError(message)


def _shown(output: bytes, docker: Docker) -> str:
    text = output.decode(errors="replace").strip()
    for name, value in (docker.env or {}).items():
        if len(value) >= 8:
            text = text.replace(value, f"${name}")
    return text


def _pull_base(api: "APIClient") -> None:
    # A failure comes as an event in a response that has already said 200.
    for event in api.pull(BASE_IMAGE, stream=True, decode=True):
        if "error" in event:
            raise Refused(500, event["error"])
        if not event.get("progressDetail"):
            log.info("Downloading %s: %s", BASE_IMAGE, event.get("status", ""))

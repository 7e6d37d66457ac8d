"""The machine: file modes, Docker, word size and the service."""

import os
import platform
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress

from clawtrio.config import Config
from clawtrio.config.channel_type import channel_type, channel_types
from clawtrio.errors import UserError
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sandbox.settings import DEFAULT_IMAGE, sandboxed_agents, warnings
from clawtrio.setup.doctor.finding import Finding
from clawtrio.setup.service import Service, user_units

_DOCKER_SECONDS = 10
_SMALL_HOST_BYTES = 4 * 2**30


def check_files(snapshot: Snapshot) -> Iterator[Finding]:
    config, paths = snapshot.config, snapshot.config.paths
    private = [paths.state_dir, paths.credentials_dir, *filter(os.path.isfile, config.files)]
    private += sorted(paths.config_file.parent.glob(f"{paths.config_file.name}.bak*"))
    for (channel, account_id), account in snapshot.accounts.items():
        private += channel_type(channel).files(account_id, account).secrets
    written = [paths.state_dir]
    for agent in snapshot.agents.values():
        try:
            private += [agent.agent_dir / "auth-profiles.json", agent.agent_dir / "models.json"]
            written += [agent.workspace, agent.agent_dir]
        except UserError as error:
            yield Finding("error", "Files", str(error))
    loose = []
    for path in dict.fromkeys(private):
        with suppress(OSError):
            if path.stat().st_mode & 0o077:
                loose.append(str(path))
    if loose:
        hint = f"chmod go= {shlex.join(loose)}"
        yield Finding("warning", "Files", f"Other users have access to keys or conversations. Run: {hint}")
    for folder in written:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
            hint = f"Make {nearest} a folder that this user owns, or name another in the config."
            yield Finding("error", "Files", f"{folder} cannot be written. {hint}")


async def check_docker(config: Config) -> list[Finding]:
    if not (agents := sandboxed_agents(config)):
        return []
    from clawtrio.sandbox.engine import Engine, ignore_missing

    found = [Finding("warning", "Docker", warning) for warning in warnings(config)]
    engine = Engine(config.environment)

    async def has(image: str) -> bool:
        with ignore_missing():
            await engine.call(lambda api: api.inspect_image(image), _DOCKER_SECONDS)  # type: ignore[no-untyped-call]
            return True
        return False

    try:
        info = await engine.call(lambda api: api.info(), _DOCKER_SECONDS)
        # The default one is built at its first use.
        named = {(settings.docker.image or DEFAULT_IMAGE).strip() for settings in agents.values()}
        for image in sorted(named - {DEFAULT_IMAGE}):
            if not await has(image):
                hint = f"Build it, run `docker pull {image}`, or remove sandbox.docker.image"
                found.append(Finding("error", "Docker", f"Docker has no image {image}. {hint}."))
    except UserError as error:
        return [*found, Finding("error", "Docker", str(error))]
    unlimited = [agent_id for agent_id, settings in agents.items() if not settings.docker.memory]
    if not info.get("MemoryLimit"):
        is_needed = len(unlimited) < len(agents)
        result = "sandboxes with docker.memory do not start" if is_needed else "a sandbox can take it all"
        message = (
            f"Docker cannot limit memory here, so {result}. Turn on the memory cgroup: on a Raspberry Pi, "
            "add cgroup_enable=memory to /boot/firmware/cmdline.txt and reboot."
        )
        found.append(Finding("error" if is_needed else "warning", "Docker", message))
    elif unlimited and info.get("MemTotal", 0) <= _SMALL_HOST_BYTES:
        message = (
            f"The sandbox of {', '.join(unlimited)} may take all of this small machine's memory. "
            'Set sandbox.docker.memory, for example to "256m".'
        )
        found.append(Finding("warning", "Docker", message))
    return found


def check_word_size() -> Iterator[Finding]:
    # Python's word size counts, not the kernel's.
    # Raspberry Pi OS runs its 32-bit programs on a 64-bit kernel.
    if sys.maxsize < 2**32:
        channels = ", ".join(each.label for each in channel_types() if each.needs_64_bits)
        message = (
            f"This is a 32-bit system (the kernel is {platform.machine()}), for which {channels} and the "
            "embedded model have no build. Install the 64-bit Raspberry Pi OS."
        )
        yield Finding("warning", "Machine", message)


def check_service(config: Config) -> Iterator[Finding]:
    if service := Service.find(config.paths):
        yield from (Finding("warning", "Service", caution) for caution in service.cautions(config))
    profile = f"-{config.paths.profile}" if config.paths.profile else ""
    clawdbot_unit = f"clawdbot-gateway{profile}.service"
    if os.path.lexists(user_units(config.paths) / "default.target.wants" / clawdbot_unit):
        hint = f"systemctl --user disable --now {clawdbot_unit}"
        yield Finding("warning", "Service", f"Clawdbot's service takes the port and the bots. Run: {hint}")

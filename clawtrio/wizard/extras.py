"""Installs an extra that a step needs, or says the command that does."""

import importlib
import os
import shlex
import shutil
import subprocess
import sysconfig
from functools import partial

import trio

from clawtrio import installation
from clawtrio.errors import UserError
from clawtrio.tools.host import installers_environment
from clawtrio.wizard.dialogue import Dialogue

INSTALL_SECONDS = 30 * 60
_MAX_LINE_BYTES = 300


def require_extra(dialogue: Dialogue, extra: str, needed_by: str) -> None:
    """Return once the extra is installed. Raises UserError, with the command that installs it."""
    if installation.has_extra(extra):
        return
    missing = f"{needed_by} needs the {extra} extra, which is not installed."
    if not (can_install(dialogue) and dialogue.confirm(f"{missing} Install it now?", default=True)):
        raise UserError(f"{missing} {installation.extra_hint(extra)}")
    install(dialogue, extra)


def can_install(dialogue: Dialogue) -> bool:
    """A container is built again from outside, and a service may not be allowed to write its own code."""
    installed = installation.current()
    return (
        dialogue.is_attended
        and installed.method != "docker"
        and os.access(sysconfig.get_path("purelib"), os.W_OK)
        and shutil.which(shlex.split(installed.package_command())[0]) is not None
    )


def install(dialogue: Dialogue, extra: str) -> None:
    """Only the extra's packages are named, so that clawtrio is not replaced under a running gateway."""
    command = shlex.split(installation.current().package_command(*installation.extra_requirements(extra)))
    try:
        problem = dialogue.wait(f"Installing the {extra} extra.", partial(_run, dialogue, command))
    except OSError as error:
        problem = f"{command[0]} cannot be started: {error.strerror}"
    if problem is not None:
        raise UserError(f"Installing failed ({problem}). {installation.extra_hint(extra)}")
    importlib.invalidate_caches()
    dialogue.say("Installed.")


async def _run(dialogue: Dialogue, command: list[str]) -> str | None:
    """Why the command failed, or None."""
    process = await trio.lowlevel.open_process(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=installers_environment(),
    )
    assert process.stdout
    last, error, pending = "", "", b""
    try:
        with trio.move_on_after(INSTALL_SECONDS):
            async for more in process.stdout:
                *lines, pending = (pending[:_MAX_LINE_BYTES] + more).split(b"\n")
                for line in filter(None, map(bytes.strip, lines)):
                    last = line[:_MAX_LINE_BYTES].decode(errors="replace")
                    error = last if last.lower().startswith("error") else error
                    await dialogue.progress(last)
            status = await process.wait()
            return (error or last or f"status {status}") if status else None
        return f"it took over {INSTALL_SECONDS // 60} minutes"
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()

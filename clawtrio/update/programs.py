"""Runs git and the installers."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from clawtrio.errors import UserError
from clawtrio.net.urls import without_logins
from clawtrio.tools.host import installers_environment

ASK_SECONDS = 300
# A Raspberry Pi may have to compile a dependency.
INSTALL_SECONDS = 3600
# What git is set up with. GIT_DIR and its like are left out, since they would point a reset at another
# repository.
_FOR_GIT = re.compile(r"(SSH|GIT_SSH|GIT_SSL|GIT_CONFIG)(_\w+)?|GIT_ASKPASS|GH_TOKEN")


def _environment() -> dict[str, str]:
    """The installers get git's settings too, since they may fetch from a repository."""
    settings = {name: value for name, value in os.environ.items() if _FOR_GIT.fullmatch(name)}
    return installers_environment() | settings | {"GIT_TERMINAL_PROMPT": "0"}


def run(command: Sequence[str], env: Mapping[str, str] = {}, seconds: float = ASK_SECONDS) -> str:
    """All that it printed. However this ends, nothing that it started is still writing afterwards."""
    if not shutil.which(command[0]):
        raise UserError(f"There is no {command[0]} on your PATH, and this installation is updated with it.")
    shown = without_logins(shlex.join(command))
    with subprocess.Popen(
        command,
        cwd="/",
        env={**_environment(), **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            printed: str = process.communicate(timeout=seconds)[0]
        except BaseException as error:
            _end(process.pid)
            if isinstance(error, subprocess.TimeoutExpired):
                raise UserError(f"`{shown}` did not finish within {seconds:g} s.") from None
            raise
    if process.returncode:
        ending = "\n".join(printed.strip().splitlines()[-12:])[-2000:]
        raise UserError(f"`{shown}` failed:\n{without_logins(ending)}")
    return printed


def _end(group: int) -> None:
    """SIGTERM comes first, so that git removes its lock file."""
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGTERM)
        time.sleep(0.5)
        os.killpg(group, signal.SIGKILL)

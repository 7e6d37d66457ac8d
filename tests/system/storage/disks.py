"""A small disk that only the processes of one test can see."""

import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.services import require


def wrapper(path, *words):
    """A program that runs `words` in its own place, with its arguments."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    path.chmod(0o755)
    return str(path)


class SmallDisk:
    """A tmpfs in a mount namespace. `enter` starts a command there; `files` is the test's own way in."""

    def __init__(self, folder, size="4m"):
        require(shutil.which("unshare") and shutil.which("nsenter"), "util-linux")
        folder.mkdir(parents=True)
        script = f'mount -t tmpfs -o size={size} small "$0" && echo mounted && read _'
        command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (mounted := self._holder.stdout.readline()):
            self.close()
        require(mounted, "A mount namespace")
        self.folder = folder
        self.files = Path(f"/proc/{self._holder.pid}/root{folder}")
        self.enter = [
            "nsenter",
            f"--target={self._holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]

    def fill(self):
        with (self.files / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(4096))
        assert os.statvfs(self.files).f_bavail == 0

    def free(self):
        (self.files / "ballast").unlink()

    def remount(self, mode):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{mode}", self.folder], check=True)

    def close(self):
        self._holder.communicate()

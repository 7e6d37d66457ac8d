"""Reads the files of a folder or a git repository, to install skills from. It blocks.

Nothing in a source is run. A repository is never checked out, so no hook, filter or submodule has a say: its
files are read from git's objects. Links are reported, and never followed.
"""

import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec

from clawtrio.errors import UserError
from clawtrio.files import open_plain
from clawtrio.net.urls import without_logins
from clawtrio.tools.host import harmless_environment

MAX_ENTRIES = 100_000
MAX_DOWNLOAD_BYTES = 200 * 2**20
GIT_SECONDS = 300
_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:(?!:).+")
# The address that a browser shows for a folder on GitHub, GitLab and their like.
_FOLDER_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/tree/([^/]+)/?(.*)")
_IGNORED = (".git", "node_modules", "__pycache__")


class SourceFile(msgspec.Struct, frozen=True):
    path: PurePosixPath
    size: int
    is_executable: bool
    # None for what is not a plain file, such as a link or a submodule.
    read: Callable[[], bytes] | None


class Source(msgspec.Struct, frozen=True):
    # For people. It holds no password.
    origin: str
    # What a skill at the top is called, if it gives no name itself.
    name: str
    files: list[SourceFile]


@contextmanager
def opened(address: str, ref: str | None, subfolder: str | None) -> Iterator[Source]:
    """The files under `subfolder`, with paths relative to it."""
    if page := _FOLDER_PAGE.fullmatch(address):
        address, ref, subfolder = page[1], ref or page[2], subfolder or page[3]
    inside = PurePosixPath(subfolder or "")
    if inside.is_absolute() or ".." in inside.parts:
        raise UserError("--path names a folder inside the source, with no leading / and no '..'.")
    is_url = bool(_URL.fullmatch(address))
    folder = Path(os.path.expanduser(address)).absolute()  # noqa: PTH111 (never raises)
    if not is_url and not folder.is_dir():
        raise UserError(
            f"{without_logins(address)} is neither a folder nor a git URL (https, ssh, git or file)."
        )
    if not is_url and not ref:
        top = folder.resolve() / inside
        if top.resolve() != top or not top.is_dir():
            raise UserError(f"{top} is not a folder, or is behind a link.")
        yield Source(str(top), top.name, _bounded(_in_folder(top)))
        return
    with tempfile.TemporaryDirectory(prefix="clawtrio-skill-") as scratch:
        repository = _Repository(Path(scratch))
        commit = repository.fetch(address if is_url else str(folder), ref or "HEAD")
        name = inside.name or PurePosixPath(address).name.removesuffix(".git")
        origin = f"{without_logins(address)} at {commit[:12]}"
        yield Source(origin, name, _bounded(repository.files(commit, inside)))


def _bounded(files: Iterator[SourceFile]) -> list[SourceFile]:
    found: list[SourceFile] = []
    for file in files:
        if len(found) == MAX_ENTRIES:
            raise UserError(
                f"The source has over {MAX_ENTRIES:,} files. Name the skill's folder with --path."
            )
        found.append(file)
    return found


def _in_folder(top: Path) -> Iterator[SourceFile]:
    waiting = [top]
    while waiting:
        for path in (each for each in waiting.pop().iterdir() if each.name not in _IGNORED):
            if stat.S_ISDIR((status := path.lstat()).st_mode):
                waiting.append(path)
                continue
            read = partial(_read_file, path, status.st_size) if stat.S_ISREG(status.st_mode) else None
            yield SourceFile(
                PurePosixPath(path.relative_to(top)), status.st_size, bool(status.st_mode & 0o100), read
            )


def _read_file(path: Path, size: int) -> bytes:
    with open_plain(path) as file:
        return file.read(size)


class _Repository:
    """A bare repository in a scratch folder, which holds one fetched commit."""

    def __init__(self, scratch: Path) -> None:
        if not shutil.which("git"):
            raise UserError("git is not installed. On Debian or Raspberry Pi OS: sudo apt install git")
        self._scratch = scratch
        self._env = harmless_environment() | {
            "GIT_DIR": str(scratch / "git"),
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
            "GIT_TERMINAL_PROMPT": "0",
        }
        self._env |= {
            name: os.environ[name] for name in ("SSH_AUTH_SOCK", "GIT_SSL_CAINFO") if name in os.environ
        }
        self._git("init", "--quiet", "--bare", "--template=")

    def fetch(self, url: str, ref: str) -> str:
        if not re.fullmatch(r"\w[\w./+@-]*", ref):
            raise UserError(f"'{ref}' is not the name of a branch, a tag or a commit.")
        # As one pack, the download is one file whose size can be watched.
        options = ("-c", "fetch.unpackLimit=1", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
        self._git(
            *options, "fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, ref
        )
        return self._git("rev-parse", "FETCH_HEAD^{commit}").decode().strip()

    def files(self, commit: str, inside: PurePosixPath) -> Iterator[SourceFile]:
        listing = self._git("ls-tree", "-r", "-z", "--long", f"{commit}:{'/'.join(inside.parts)}")
        for line in re.finditer(rb"(\d+) \w+ (\w+) +(\d+|-)\t([^\0]*)\0", listing):
            mode, name, size, text = map(os.fsdecode, line.groups())
            if {"", ".", ".."} & set(text.split("/")):
                raise UserError(f"The repository has a path that leaves its folder: {text}")
            if not set(_IGNORED) & set(text.lower().split("/")):
                read = partial(self._git, "cat-file", "blob", name) if mode.startswith("100") else None
                yield SourceFile(PurePosixPath(text), int(size) if read else 0, mode == "100755", read)

    def _git(self, *arguments: str) -> bytes:
        output, errors = self._scratch / "output", self._scratch / "errors"
        command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=self._env,
                start_new_session=True,
            )
        try:
            self._wait(process)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            said = without_logins(errors.read_text(errors="replace").strip())[-500:]
            raise UserError(f"git failed. Check the address, --ref and --path. It said:\n{said}")
        return output.read_bytes()

    def _wait(self, process: "subprocess.Popen[bytes]") -> None:
        deadline = time.monotonic() + GIT_SECONDS
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            if self._size() > MAX_DOWNLOAD_BYTES:
                limit = f"{MAX_DOWNLOAD_BYTES >> 20} MiB"
                raise UserError(
                    f"The repository is over {limit}. Clone it yourself, and give the skill's folder."
                )
            if process.returncode is not None:
                return
            if time.monotonic() > deadline:
                raise UserError(f"git did not finish within {GIT_SECONDS} s. Check the network.")

    def _size(self) -> int:
        size = 0
        for path in self._scratch.rglob("*"):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

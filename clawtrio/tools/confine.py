"""Runs a command under bubblewrap, where it sees the system and what its seat may reach, and no more."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import islice
from pathlib import Path

import trio

from clawtrio.errors import UserError
from clawtrio.ports import Process
from clawtrio.tools.host_process import SHELL, run_on_host
from clawtrio.tools.no_follow import open_folder
from clawtrio.tools.private_paths import BACKUP_NAME, PrivatePaths, is_backup

TMP_BYTES = 128 * 2**20
MAX_PROCESSES = 512
# How many entries of each folder that a command sees are searched for backups, the shallowest first.
MAX_SEARCHED = 10_000
PATH = "/usr/local/bin:/usr/bin:/bin"
_PROBE_SECONDS = 10
_ISOLATION = """--unshare-user --unshare-pid --unshare-net --unshare-ipc --disable-userns --cap-drop ALL
    --new-session --die-with-parent --clearenv""".split()  # noqa: SIM905
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# What programs need of /etc. The rest stays out: even files that anyone may read there can hold a key.
_SETTINGS = re.compile(
    r"alternatives|ld\.so\..*|passwd|group|nsswitch\.conf|hosts|localtime|timezone|locale\.alias|os-release"
    r"|mime\.types|magic|terminfo|inputrc|fonts|papersize|ghostscript|texmf|libreoffice|perl|matplotlibrc"
    r"|python3[\d.]*|ImageMagick-\d+|java-\d+-openjdk"
)
_LOCALE = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ")


def folder_problem(private: PrivatePaths) -> str | None:
    """Why this seat's folders cannot be handed to a command, or None.

    Covering a secret inside one is not enough: a command could rename the folder around it.
    """
    writable = [path for path, access in private.rules.items() if access == "write"]
    hidden = _hidden(private)
    for folder in dict.fromkeys([private.folder, *writable]):
        if inside := next((path for path in hidden if path.is_relative_to(folder)), None):
            return f"the workspace {folder} holds {inside}. Give the agent a workspace of its own"
    return None


async def system_problem() -> str | None:
    """Why bubblewrap does not work for this process, or None. It runs a command to find out."""
    printed = b""
    try:
        with trio.move_on_after(_PROBE_SECONDS):
            async with run_confined(lambda: None, "true", "/", {}, pty=False) as process:
                while data := await process.receive_some():
                    printed = (printed + data)[-300:]
                if not await process.wait():
                    return None
    except UserError as error:
        return str(error)
    said = " ".join(printed.decode(errors="replace").split()).rstrip(".")
    return f"bubblewrap fails here ({said or 'it gave no reason'})"


@asynccontextmanager
async def run_confined(
    private: Callable[[], PrivatePaths | None], command: str, cwd: str, env: Mapping[str, str], pty: bool
) -> AsyncIterator[Process]:
    """Without paths, the command sees the system alone. Raises UserError if it cannot be confined."""
    with ExitStack() as opened:
        launch, descriptors = await trio.to_thread.run_sync(
            lambda: _prepare(opened, private(), command, cwd, env, pty)
        )
        # `env` is for the inside only: out here, LD_PRELOAD or BASH_ENV would run the seat's code unconfined.
        async with run_on_host(launch, "/", {}, pty, pass_fds=descriptors, takes_terminal=False) as process:
            opened.close()
            yield process


def _prepare(
    opened: ExitStack, private: PrivatePaths | None, command: str, cwd: str, env: Mapping[str, str], pty: bool
) -> tuple[str, list[int]]:
    """The shell line that starts bubblewrap, and the descriptors that it must inherit."""
    if not (
        program := shutil.which("bwrap", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
    ):
        raise UserError("bubblewrap is not installed")
    if private and (problem := folder_problem(private)):
        raise UserError(problem)
    mounts = _Mounts(opened)
    mounts.add_system()
    if private:
        mounts.add_seat(private, f"{cwd} {command}")
    variables = {name: value for name, value in os.environ.items() if _LOCALE.fullmatch(name)}
    variables |= {"PATH": PATH, "HOME": str(private.folder) if private else "/tmp"}
    variables |= {"TERM": "xterm-256color"} if pty else {}
    options = [*_ISOLATION, *mounts.options(), "--chdir", cwd]
    options += [word for pair in (variables | dict(env)).items() for word in ("--setenv", *pair)]
    # In a file, since anyone on the machine can read a command line and `env` may hold a skill's key.
    file = opened.enter_context(os.fdopen(os.memfd_create("options"), "w+b"))
    file.write(b"".join(os.fsencode(word) + b"\0" for word in options))
    file.seek(0)
    terminal = ["/usr/bin/setsid", "--ctty", "--wait"] if pty else []
    words = [program, "--args", str(file.fileno()), *terminal, SHELL, "-c", "--"]
    words.append(f"ulimit -u {MAX_PROCESSES} 2>/dev/null; {command}")
    # The shell stays as bubblewrap's parent. Otherwise that would be one of Trio's threads, and
    # --die-with-parent would kill the command when the thread retires.
    launch = f"echo 1000 2>/dev/null >/proc/self/oom_score_adj; {shlex.join(words)}; exit $?"
    return launch, [file.fileno(), *mounts.descriptors]


class _Mounts:
    """The tree of files that a command sees. Each part has the path that it has on the host."""

    def __init__(self, opened: ExitStack) -> None:
        self.descriptors: list[int] = []
        self._opened = opened
        self._options: dict[Path, list[str]] = {}
        self._read_only = ["/proc", "/dev", "/"]
        self._system: list[Path] = []

    def options(self) -> list[str]:
        size = ["--size", str(TMP_BYTES)]
        words = ["--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp"]
        # Sorted, so that a folder is mounted before whatever is inside it.
        words += [word for path in sorted(self._options) for word in (*self._options[path], str(path))]
        return words + [word for path in self._read_only for word in ("--remount-ro", path)]

    def add_system(self) -> None:
        settings = [path for path in Path("/etc").iterdir() if _SETTINGS.fullmatch(path.name)]
        for path in (*map(Path, _PROGRAMS), *settings):
            if path.is_symlink():
                self._options[path] = ["--symlink", str(path.readlink())]
            elif path.exists():
                self._options[path] = ["--ro-bind", str(path)]
                self._system.append(path)

    def add_seat(self, private: PrivatePaths, named: str) -> None:
        """`named` is the command, which gets the unlisted attachments whose paths it holds."""
        shown = {path: access for path, access in private.rules.items() if access != "none"}
        if private.unlisted:
            shown.pop(private.unlisted, None)
            names = re.findall(rf"{re.escape(private.unlisted.name)}/(\w[\w.-]*)", named)
            files = (private.unlisted / name for name in islice(dict.fromkeys(names), 100))
            received = (path for path in private.offered if path.parent == private.unlisted)
            shown |= dict.fromkeys([*files, *received], "read")
        bound = [path for path, access in shown.items() if self._bind(path, writable=access == "write")]

        # A backup is not covered as other secrets are: a command could move it meanwhile, or leave a link
        # in its place for bubblewrap to follow.
        for entry in (entry for top in bound for entry in _entries(top)):
            if entry.is_file() and is_backup(Path(entry.path)):
                raise UserError(
                    f"No command runs while the backup {entry.path} is in reach. The owner can move it."
                )

        hidden = _hidden(private)
        # The distribution fills /usr, so what someone has put there is near its top or in /usr/local.
        for top in (*self._system, Path("/usr/local")):
            hidden += (Path(entry.path) for entry in _entries(top) if _is_closed(entry))
        visible = {*bound, *self._system}
        for path in sorted(set(hidden) - visible):
            around = next((each for each in path.parents if each in self._options), None)
            if around in visible and os.path.lexists(path) and not path.is_symlink():
                self._cover(path)
        for link, target in private.links.items():
            if target in bound and not any(each in self._options for each in (link, *link.parents)):
                self._options[link] = ["--symlink", str(target)]

    def _bind(self, path: Path, *, writable: bool) -> bool:
        """By descriptor, since another command may swap a link in before bubblewrap opens the path."""
        if writable:
            with open_folder(path, create=True):
                pass
        try:
            with open_folder(path.parent) as folder:
                descriptor = os.open(path.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        except OSError:
            return False
        self._opened.callback(os.close, descriptor)
        if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFDIR, stat.S_IFREG):
            return False
        self.descriptors.append(descriptor)
        self._options[path] = ["--bind-fd" if writable else "--ro-bind-fd", str(descriptor)]
        return True

    def _cover(self, path: Path) -> None:
        if path.is_dir():
            self._options[path] = ["--tmpfs"]
            self._read_only.insert(0, str(path))
        else:
            self._options[path] = ["--ro-bind", os.devnull]


def _hidden(private: PrivatePaths) -> list[Path]:
    return [private.home, *(path for path, access in private.rules.items() if access == "none")]


def _is_closed(entry: os.DirEntry[str]) -> bool:
    """Whether a file among the system's is a backup, or is not for every user to read."""
    try:
        if BACKUP_NAME.match(entry.name) or not entry.stat().st_mode & stat.S_IROTH:
            return True
    except OSError:
        return False
    return entry.name.endswith((".tar", ".tgz", ".tar.gz")) and is_backup(Path(entry.path))


def _entries(top: Path) -> Iterator[os.DirEntry[str]]:
    """What is below `top`, less links, the shallowest first."""
    waiting, room = [str(top)], MAX_SEARCHED
    for folder in waiting:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (room := room - 1) < 0:
                    return
                if not entry.is_symlink():
                    waiting += [entry.path] if entry.is_dir() else []
                    yield entry

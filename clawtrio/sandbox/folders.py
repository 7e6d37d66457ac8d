"""The host's side of a container: the folders that it mounts. Everything here blocks."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from clawtrio.config import Config
from clawtrio.config.agents import PROMPT_FILES
from clawtrio.errors import UserError
from clawtrio.sandbox.settings import Plan

_MAX_LINKS = 40

# Without O_NONBLOCK, opening a named pipe waits for a writer.
NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def records(state_dir: Path) -> Path:
    """Holds a folder for each container: its time says when that was last used."""
    return state_dir / "sandbox" / "containers"


def shared_folder(state_dir: Path, name: str) -> Path:
    return records(state_dir) / name / "shared"


def make_shared_folder(state_dir: Path, name: str) -> Path:
    shared = shared_folder(state_dir, name)
    records(state_dir).mkdir(mode=0o700, parents=True, exist_ok=True)
    if not shared.is_dir():
        shared.mkdir(parents=True, exist_ok=True)
        shared.chmod(0o755)
    return shared


def prepare(plan: Plan, config: Config) -> None:
    """Refuse mounts that would undo the sandbox, then make the missing ones."""
    try:
        _check(plan, config)
        make_shared_folder(config.paths.state_dir, plan.name)
        if plan.workspace and plan.access != "none":
            plan.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        if plan.access != "rw":
            _make_private(plan)
    except OSError as error:
        raise UserError(
            f"Cannot set up {error.filename} for the sandbox: {error.strerror}. "
            "Check that the gateway's user may write there."
        ) from error


def _check(plan: Plan, config: Config) -> None:
    binds = [bind.strip().partition(":")[0] for bind in plan.docker.binds or ()]
    chosen = [Path(source) for source in binds if source.startswith("/")]
    for source in chosen:
        if not source.exists():
            raise UserError(f"sandbox.docker.binds names {source}, which does not exist. Create it first.")
    if plan.workspace and plan.access != "none":
        chosen.append(plan.workspace)
    for source in chosen:
        _refuse_own_files(source, plan, config)
    for source in chosen if plan.access == "rw" else [*chosen, plan.private]:
        outer, rest = _trusted_part(source, plan.writable)
        if rest:
            raise UserError(
                f"The sandbox will not mount {source}: it lies inside {outer}, where a sandboxed agent "
                "could swap it for a link to any folder of the host. Move one of the two."
            )


def _refuse_own_files(source: Path, plan: Plan, config: Config) -> None:
    real = source.resolve()
    writable = real in {folder.resolve() for folder in plan.writable}
    for own in (config.paths.state_dir, config.paths.credentials_dir, *config.files):
        # One that is missing, such as a `.env`, would be obeyed once the agent wrote it.
        if own.resolve().is_relative_to(real) and (writable or own.exists()):
            raise UserError(
                f"The sandbox will not mount {source}: the gateway takes its settings or keys from {own}. "
                "Give the workspace or bind a folder of its own, and start the gateway outside it."
            )


def _make_private(plan: Plan) -> None:
    plan.private.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    plan.private.mkdir(exist_ok=True)
    uid, _, gid = (plan.docker.user or "").strip().partition(":")
    owner = (int(uid), int(gid) if gid.isdecimal() else -1) if uid.isdecimal() and not os.getuid() else None
    if owner:
        os.chown(plan.private, *owner)
    if plan.workspace is None:
        return
    for name in PROMPT_FILES:
        # Mode "x" follows no link and replaces nothing that the agent wrote.
        with (
            contextlib.suppress(OSError),
            open(open_trusted(plan.workspace / name, plan.writable), "rb") as source,
        ):
            if stat.S_ISREG(os.fstat(source.fileno()).st_mode):
                with (plan.private / name).open("xb") as copy:
                    shutil.copyfileobj(source, copy)
                    if owner:
                        os.fchown(copy.fileno(), *owner)


def open_trusted(path: Path, writable: Sequence[Path]) -> int:
    """Open for reading, following the owner's links but none that a sandbox could have made."""
    trusted, rest = _trusted_part(path, writable)
    descriptor = os.open(trusted, NO_LINK)
    for name in rest:
        try:
            if name == "..":
                raise OSError(errno.ELOOP, "")
            inner = os.open(name, NO_LINK, dir_fd=descriptor)
        except OSError as error:
            link = error.errno == errno.ELOOP
            reason = "a sandboxed agent's links are not followed" if link else error.strerror
            raise OSError(error.errno, reason, str(path)) from None
        finally:
            os.close(descriptor)
        descriptor = inner
    return descriptor


def _trusted_part(path: Path, writable: Sequence[Path]) -> tuple[Path, list[str]]:
    """Resolve `path` until it enters a writable folder. Returns that place and the names still to go."""
    untrusted = {folder.resolve() for folder in writable}
    here, rest, links = Path("/"), list(path.absolute().parts), 0
    while rest and here not in untrusted:
        name = rest.pop(0)
        if name == "..":
            here = here.parent
        elif (here / name).is_symlink():
            if (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
            rest[:0] = (here / name).readlink().parts
        else:
            here /= name
    return here, rest

"""The host's side of a container: the folders that it mounts. Everything here blocks."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Collection, Sequence
from pathlib import Path

from clawtrio.config import Config
from clawtrio.config.agents import PERSONA_FILES, PROMPT_FILES
from clawtrio.errors import UserError
from clawtrio.files import make_directory
from clawtrio.sandbox.settings import PERSONA_FOLDER, Plan

_MAX_LINKS = 40

# Without O_NONBLOCK, opening a named pipe waits for a writer.
NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def records(state_dir: Path) -> Path:
    """Holds a folder for each container: its time says when that was last used, and `home` by whom."""
    return state_dir / "sandbox" / "containers"


def shared_folder(state_dir: Path, name: str) -> Path:
    return records(state_dir) / name / "shared"


def records_of(state_dir: Path, homes: Collection[str]) -> list[Path]:
    return [file.parent for file in records(state_dir).glob("*/home") if file.read_text("utf-8") in homes]


def make_shared_folder(state_dir: Path, plan: Plan) -> Path:
    for name in {plan.name, plan.copies}:
        make_directory(records(state_dir) / name)
        file = records(state_dir) / name / "home"
        if not file.exists() or file.read_text("utf-8") != plan.home:
            file.write_text(plan.home, "utf-8")
    shared = shared_folder(state_dir, plan.copies)
    if not shared.is_dir():
        shared.mkdir(exist_ok=True)
        shared.chmod(0o755)
    return shared


def prepare(plan: Plan, config: Config) -> None:
    """Refuse mounts that would undo the sandbox, then make the missing ones."""
    try:
        _check(plan, config)
        shared = make_shared_folder(config.paths.state_dir, plan)
        if plan.access != "rw":
            _make_scratch(plan, config.paths.state_dir)
        elif plan.persona and plan.persona != plan.folder:
            _copy_persona(plan, plan.persona, shared / PERSONA_FOLDER)
        for source, _, _ in plan.mounts:
            make_directory(source)
            # A folder that the gateway made in its own directory must be usable by `docker.user`.
            if (owner := _owner(plan)) and source != plan.persona:
                os.chown(source, *owner)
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
    if plan.folder and plan.access != "none":
        chosen.append(plan.folder)
        if plan.foreign:
            raise UserError(
                f"The sandbox will not mount {plan.folder}: it holds {plan.foreign[0]}, which is "
                "someone else's workspace. Move one of the two."
            )
    for source in chosen:
        _refuse_own_files(source, plan, config)
    for source in chosen if plan.access == "rw" else [*chosen, plan.scratch]:
        outer, rest = _trusted_part(source, (*plan.writable, *filter(None, [plan.household])))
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


def _owner(plan: Plan) -> tuple[int, int] | None:
    uid, _, gid = (plan.docker.user or "").strip().partition(":")
    return (int(uid), int(gid) if gid.isdecimal() else -1) if uid.isdecimal() and not os.getuid() else None


def _make_scratch(plan: Plan, state_dir: Path) -> None:
    make_directory(plan.scratch.parent)
    if plan.former and not plan.scratch.exists():
        name, folder = plan.former
        # A folder whose container has a home is that home's.
        if folder.is_dir() and not (records(state_dir) / name / "home").exists():
            shutil.move(folder, plan.scratch)
    plan.scratch.mkdir(exist_ok=True)
    personal = None if plan.shares_scratch else plan.folder
    for name in PROMPT_FILES:
        if source := plan.persona if name in PERSONA_FILES else personal:
            _copy_new(plan, source / name, plan.scratch / name)


def _copy_persona(plan: Plan, workspace: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    target.chmod(0o755)
    for name in PERSONA_FILES:
        (target / name).unlink(missing_ok=True)
        _copy_new(plan, workspace / name, target / name)


def _copy_new(plan: Plan, source: Path, target: Path) -> None:
    # Mode "x" follows no link and replaces nothing that the agent wrote.
    with contextlib.suppress(OSError), open(open_trusted(source, plan.untrusted), "rb") as original:
        if stat.S_ISREG(os.fstat(original.fileno()).st_mode):
            with target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
                if owner := _owner(plan):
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

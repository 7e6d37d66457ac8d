"""Writes a backup, beside a running gateway or without one. It takes no lock and changes nothing.

The files that hold queued work are copied first, each at one instant. Transcripts and media follow, so
the archive has whatever its journal refers to. The archive gets its name only when it is whole.
"""

import errno
import gzip
import io
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

import msgspec

from clawtrio.backup import contents, databases
from clawtrio.backup.links import Follow, Keep, Links
from clawtrio.backup.manifest import (
    END,
    MANIFEST,
    MAX_DEPTH,
    MAX_HEADER_BYTES,
    MAX_LINKS,
    MAX_ROOTS,
    Manifest,
    Root,
    contains,
)
from clawtrio.backup.unfinished import named_when_whole, partial_file
from clawtrio.config import Config, ConfigError, config_from_dict, load_config
from clawtrio.config.loader import locate
from clawtrio.config.tree import Report
from clawtrio.errors import UserError
from clawtrio.journal.schema import BUSY_SECONDS
from clawtrio.tools.no_follow import open_folder

# By path: the descriptor of a snapshot to archive in its place, or None to skip it.
_Copies = dict[str, int | None]


class Written(msgspec.Struct, frozen=True):
    """What `create` reports."""

    archive: str
    bytes: int
    files: int
    roots: list[str]
    # What should be in the archive and is not, or may not be whole.
    problems: list[str]
    # Links that lead out of the archive.
    links: list[str]


def config_to_back_up(environ: Mapping[str, str] = os.environ) -> tuple[Config, list[str]]:
    """The config as far as it loads, with a warning if it is broken, which must not stop a backup."""
    try:
        return load_config(environ=environ), []
    except ConfigError as error:
        config = config_from_dict({}, locate(environ, Report())[0])
        problem = f"Folders that only the config names are left out, until it is fixed. {error}"
        return msgspec.structs.replace(config, files=error.files), [problem]


def new_archive(folder: Path) -> Path:
    """The name is one that the file tools refuse."""
    return folder / f"clawtrio-{time.strftime('%Y%m%d-%H%M%S')}.tar.gz"


def disk_failure(error: OSError, folder: Path) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"No backup was written ({cause}). Check the disk that holds {folder}."


def create(config: Config, archive: Path, *, is_config_whole: bool = True, spare_bytes: int = 0) -> Written:
    """It gives up before the archive's disk has less than `spare_bytes` free."""
    manifest, problems = contents.describe(config)
    _check(config, manifest, archive)
    links = Links(config, manifest, archive, is_config_whole)
    with named_when_whole(archive) as file, ExitStack() as cleanup:
        sparing = _Sparing(file, spare_bytes)
        sparing.require(sum(map(os.path.getsize, filter(os.path.isfile, contents.queue_files(config)))))
        copies = _copy_queue_files(config, archive.parent, cleanup, problems)

        def new_file(size: int) -> BinaryIO:
            sparing.require(size)
            return tempfile.TemporaryFile(dir=archive.parent)

        # Most of the bytes are photos, which a higher level would only slow down.
        with gzip.GzipFile("", "wb", 3, sparing) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
            packer = _Packer(tar, manifest, copies, links, problems, new_file)
            packer.pack()
    roots = [root.path for root in manifest.roots]
    return Written(str(archive), archive.stat().st_size, packer.files, roots, problems, packer.links)


def _check(config: Config, manifest: Manifest, archive: Path) -> None:
    if not config.paths.state_dir.is_dir():
        raise UserError(f"There is no state in {config.paths.state_dir}. Check --profile and the user.")
    if os.path.lexists(archive):
        raise UserError(f"{archive} exists already. Remove it, or give another name.")
    if not archive.parent.is_dir():
        raise UserError(f"There is no folder {archive.parent}. Make it, or give another.")
    if len(manifest.roots) > MAX_ROOTS or len(_encoded(manifest)) > MAX_HEADER_BYTES:
        raise UserError(
            f"The backup would have {len(manifest.roots):,} places. `restore` takes {MAX_ROOTS:,}, listed in "
            f"{MAX_HEADER_BYTES:,} bytes at most. Move the folders that the config names into fewer."
        )
    for root in manifest.roots:
        if contains(os.path.realpath(root.path), archive.resolve()):
            raise UserError(f"The archive cannot be inside {root.path}, which it holds. Give another folder.")


def _encoded(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest))


def _copy_queue_files(config: Config, folder: Path, cleanup: ExitStack, problems: list[str]) -> _Copies:
    copies: _Copies = {}
    for path in filter(os.path.isfile, contents.queue_files(config)):
        file, copy = cleanup.enter_context(partial_file(folder))
        try:
            if path.suffix in (".db", ".sqlite3"):
                _copy_database(path, copy)
                copies |= {f"{path}{suffix}": None for suffix in databases.COMPANIONS}
            else:
                copy.unlink()
                with path.open("rb") as source:
                    shutil.copyfileobj(source, file)
                file.seek(0)
                file.flush()
            copies[str(path)] = file.fileno()
        except sqlite3.Error as error:
            # On a read-only file system, such as a failing SD card, a plain copy is consistent.
            if not os.statvfs(path).f_flag & os.ST_RDONLY:
                problems.append(f"{path} could only be copied byte for byte ({error}), and may be damaged.")
    return copies


def _copy_database(path: Path, copy: Path) -> None:
    with (
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=BUSY_SECONDS)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        # With no journal, SQLite goes on writing to a file that has lost its name.
        target.execute("PRAGMA journal_mode = OFF")
        copy.unlink()
        # `backup` would wait for a lock without end, so the lock is taken here.
        source.execute("BEGIN")
        source.execute("SELECT count(*) FROM sqlite_master").fetchall()
        source.backup(target)


class _Sparing:
    """Writes to a file while that leaves some of its disk free, which a running gateway needs."""

    def __init__(self, file: BinaryIO, spare_bytes: int) -> None:
        self._file = file
        self._spare_bytes = spare_bytes

    def require(self, size: int) -> None:
        if self._spare_bytes:
            disk = os.fstatvfs(self._file.fileno())
            if disk.f_bavail * disk.f_frsize - size < self._spare_bytes:
                raise OSError(errno.ENOSPC, f"it would leave under {self._spare_bytes // 10**6} MB free")

    def write(self, data: bytes) -> int:
        self.require(len(data))
        return self._file.write(data)

    def flush(self) -> None:
        self._file.flush()


class _Packer:
    """Walks each root and writes it to the tar stream."""

    def __init__(
        self,
        tar: tarfile.TarFile,
        manifest: Manifest,
        copies: _Copies,
        links: Links,
        problems: list[str],
        new_file: Callable[[int], BinaryIO],
    ) -> None:
        self.files = 0
        self.links: list[str] = []
        self._links_met = 0
        self._tar = tar
        self._manifest = manifest
        self._copies = copies
        self._link_rules = links
        self._problems = problems
        self._new_file = new_file
        self._roots = {root.path for root in manifest.roots}

    def pack(self) -> None:
        self._add_bytes(MANIFEST, _encoded(self._manifest))
        for number, root in enumerate(self._manifest.roots):
            self._add_target(root, [str(number)], root.path, os.path.realpath(root.path))
        self._add_bytes(END, b"")

    def _add(self, root: Root, parts: list[str], path: str, real_path: str, folder: int) -> None:
        """Opens by descriptor and follows no link unasked, since a sandbox may be changing these folders."""
        name = Path(real_path).name
        try:
            if (copy := self._copies.get(path)) is not None:
                descriptor = os.dup(copy)
            elif stat.S_ISLNK(mode := os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                descriptor, text = None, os.readlink(name, dir_fd=folder)
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
            else:
                return
        except FileNotFoundError:
            return
        except OSError as error:
            self._unreadable(path, error)
            return
        member = tarfile.TarInfo("/".join(parts))
        if descriptor is None:
            match self._link_rules.decide(path, real_path, text):
                case Follow(target):
                    self._add_target(root, parts, path, target)
                case Keep() as kept:
                    self._add_link(member, path, kept)
            return
        try:
            status = os.fstat(descriptor)
            member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
            if stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
                self._write(member)
                self._add_children(root, parts, path, real_path, descriptor)
            elif stat.S_ISREG(status.st_mode):
                member.size = status.st_size
                is_live = copy is None and bool(parts[1:]) and databases.is_database(descriptor)
                if not (is_live and self._add_database(member, path, name, folder)):
                    self._add_file(member, path, descriptor)
        finally:
            os.close(descriptor)

    def _add_target(self, root: Root, parts: list[str], path: str, real_path: str) -> None:
        """Add a root, or what a link leads to. `real_path` had no link in it a moment ago."""
        with ExitStack() as cleanup:
            try:
                os.lstat(real_path)
                folder = cleanup.enter_context(open_folder(Path(real_path).parent))
            except OSError as error:
                self._unreadable(path, error)
            else:
                self._add(root, parts, path, real_path, folder)

    def _unreadable(self, path: str, error: OSError) -> None:
        self._problems.append(f"{path} cannot be read ({error.strerror}), and is left out.")

    def _add_children(self, root: Root, parts: list[str], path: str, real_path: str, folder: int) -> None:
        if len(parts) > MAX_DEPTH:
            self._problems.append(f"What is in {path} is more than {MAX_DEPTH} folders deep, and left out.")
            return
        for name in sorted(os.listdir(folder)):
            inner = f"{path}/{name}"
            is_elsewhere = inner in self._roots or self._copies.get(inner, 0) is None
            if not (is_elsewhere or contents.is_left_out(root, "/".join([*parts[1:], name]))):
                self._add(root, [*parts, name], inner, f"{real_path}/{name}", folder)

    def _add_link(self, member: tarfile.TarInfo, path: str, kept: Keep) -> None:
        self._links_met += 1
        if self._links_met == MAX_LINKS + 1:
            self._problems.append(
                f"There are more than {MAX_LINKS:,} links. From {path} on, they are left out."
            )
        if self._links_met > MAX_LINKS:
            return
        member.type, member.linkname = tarfile.SYMTYPE, kept.text
        self._write(member)
        if kept.leads_out:
            self.links.append(path)
        if kept.problem:
            self._problems.append(kept.problem)

    def _add_file(self, member: tarfile.TarInfo, path: str, descriptor: int) -> None:
        content = _Padded(descriptor)
        self._write(member, io.BufferedReader(content))
        self.files += 1
        if content.whole_bytes < member.size:
            self._problems.append(f"{path} shrank or failed while it was read, so its end is missing.")

    def _add_database(self, member: tarfile.TarInfo, path: str, name: str, folder: int) -> bool:
        """False if it could not be copied at one instant."""
        try:
            copies, cause = databases.copy_at_rest(folder, name, self._new_file), "it was being written to"
        except OSError as error:
            copies, cause = None, error.strerror or ""
        if not copies:
            self._problems.append(f"{path} could only be copied byte for byte ({cause}), and may be damaged.")
            return False
        self._copies |= {path + suffix: None for suffix in databases.COMPANIONS}
        stem = member.name
        for suffix, copy in copies.items():
            with copy:
                member.name, member.size = stem + suffix, os.fstat(copy.fileno()).st_size
                self._add_file(member, path + suffix, copy.fileno())
        return True

    def _add_bytes(self, name: str, content: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        self._write(member, io.BytesIO(content))

    def _write(self, member: tarfile.TarInfo, content: BinaryIO | None = None) -> None:
        self._tar.addfile(member, content)
        self._tar.getmembers().clear()  # It would remember every one.


class _Padded(io.RawIOBase):
    """A member's size is written before its content, so a file that ends early goes on in zeros."""

    def __init__(self, descriptor: int) -> None:
        self.whole_bytes = 0
        self._descriptor = descriptor
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            count = 0 if self._ended else os.readv(self._descriptor, [buffer])
        except OSError:
            count = 0
        self.whole_bytes += count
        if not count:
            self._ended = True
            buffer[:] = bytes(len(buffer))
        return count or len(buffer)

"""Reads an archive as untrusted input. Each file is new, and no link exists until all are written."""

import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from clawtrio.backup.manifest import (
    ASIDE,
    END,
    FORMAT,
    MANIFEST,
    MAX_DEPTH,
    MAX_HEADER_BYTES,
    MAX_LINKS,
    MAX_ROOTS,
    STAGING,
    Manifest,
)
from clawtrio.errors import UserError
from clawtrio.jsonio import decode

_MAX_LINK_CHARS = 4096
_HEADER_TYPES = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)


class InvalidArchive(Exception):
    """The archive is not one that `create` wrote."""


class _Format(msgspec.Struct, frozen=True):
    format: int


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        # tarfile reads a header whole, whatever size it claims. It offers this method to subclasses.
        if self.type in _HEADER_TYPES and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise InvalidArchive(f"a header is larger than {MAX_HEADER_BYTES:,} bytes")
        return super()._proc_member(tar)  # type: ignore[misc]


class Archive:
    """An open backup whose manifest has been checked. Its members can be read once."""

    def __init__(self, packed: gzip.GzipFile, tar: tarfile.TarFile) -> None:
        self._packed = packed
        self._tar = tar
        self.manifest = self._read_manifest()

    def unpack(self, places: Sequence[Path]) -> dict[Path, str]:
        """Write each root at its place, which is new and private. Returns the links still to make."""
        links = {}
        for number, parts, member in self.members():
            path = places[number].joinpath(*parts)
            if member.issym():
                links[path] = member.linkname
                continue
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if member.isdir():
                    path.mkdir(exist_ok=True)
                    path.chmod(member.mode & 0o777 | 0o700)
                else:
                    self._write(member, path)
            except (FileExistsError, NotADirectoryError):
                raise InvalidArchive(f"it holds {member.name!r} twice") from None
        return links

    def members(self) -> Iterator[tuple[int, list[str], tarfile.TarInfo]]:
        """Each with its root and its path there. It ends only once the checksum has been found right."""
        numbers = {str(number): number for number in range(len(self.manifest.roots))}
        links = 0
        while (member := self._tar.next()) and member.name != END:
            self._tar.members.clear()  # type: ignore[attr-defined]
            first, *parts = member.name.split("/")
            if len(parts) > MAX_DEPTH:
                raise InvalidArchive(f"{member.name[:200]!r} is more than {MAX_DEPTH} folders deep")
            if (links := links + member.issym()) > MAX_LINKS:
                raise InvalidArchive(f"it has more than {MAX_LINKS:,} links")
            if first not in numbers or not all(map(_is_name, parts)):
                raise InvalidArchive(f"{member.name[:200]!r} is outside its folders")
            if not _is_ordinary(member, parts, self.manifest.roots[numbers[first]].is_folder):
                raise InvalidArchive(f"{member.name[:200]!r} is of a kind that does not belong there")
            yield numbers[first], parts, member
        if not member:
            raise InvalidArchive("it ends early")
        while self._packed.read(MAX_HEADER_BYTES):
            pass

    def _write(self, member: tarfile.TarInfo, path: Path) -> None:
        if member.size > shutil.disk_usage(path.parent).free:
            raise UserError("The disk has no room for the backup, so nothing was restored. Make room.")
        content = self._tar.extractfile(member)
        assert content
        with path.open("xb") as file:
            os.fchmod(file.fileno(), member.mode & 0o777 | 0o400)
            shutil.copyfileobj(content, file, MAX_HEADER_BYTES // 4)
        os.utime(path, (member.mtime, member.mtime))

    def _read_manifest(self) -> Manifest:
        member = self._tar.next()
        if not (member and member.name == MANIFEST and member.isreg()):
            raise InvalidArchive(f"it does not begin with {MANIFEST}")
        if member.size > MAX_HEADER_BYTES:
            raise InvalidArchive(f"its {MANIFEST} is larger than {MAX_HEADER_BYTES:,} bytes")
        content = self._tar.extractfile(member)
        assert content
        raw = content.read(member.size)
        if decode(raw, _Format).format > FORMAT:
            raise UserError("This backup was written by a newer clawtrio. Upgrade clawtrio to restore it.")
        manifest = decode(raw, Manifest)
        roots = manifest.roots
        for path in (manifest.home, *(root.path for root in roots), *manifest.settings, *manifest.indexes):
            if path != "/" and not (path.startswith("/") and all(map(_is_name, path.split("/")[1:]))):
                raise InvalidArchive(f"{path[:200]!r} is not a plain absolute path")
        if len(roots) > MAX_ROOTS:
            raise InvalidArchive(f"it has more than {MAX_ROOTS:,} places")
        if not roots or (roots[0].role, roots[0].is_folder) != ("state", True):
            raise InvalidArchive("its list of folders is not one that clawtrio writes")
        return manifest


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give an archive that `clawtrio backup` wrote.")
    unreadable = (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, RecursionError, OverflowError)
    try:
        with gzip.GzipFile(path) as packed, tarfile.TarFile(fileobj=packed, tarinfo=_BoundedHeader) as tar:
            yield Archive(packed, tar)
    except (InvalidArchive, msgspec.DecodeError, ValueError, *unreadable) as error:
        raise UserError(
            f"{path} is damaged, or is no clawtrio backup: {error}. Nothing was restored. Try another copy."
        ) from None


def make_links(links: dict[Path, str]) -> None:
    for path, target in links.items():
        if path.parent.resolve() != path.parent or not path.parent.is_dir() or os.path.lexists(path):
            raise InvalidArchive(f"the link {path.name!r} is behind another link, or in a file's place")
        path.symlink_to(target)


def _is_name(part: str) -> bool:
    return part not in ("", ".", "..") and "\0" not in part and not part.startswith((STAGING, ASIDE))


def _is_ordinary(member: tarfile.TarInfo, parts: list[str], in_folder: bool) -> bool:
    is_file = member.isreg() and not member.issparse() and member.size >= 0
    if not parts:
        return member.isdir() if in_folder else is_file
    is_link = member.issym() and 0 < len(member.linkname) < _MAX_LINK_CHARS
    return in_folder and (is_file or member.isdir() or is_link)

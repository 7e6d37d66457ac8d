"""The system's trusted certificates, without holding them all.

OpenSSL looks in two places: a bundle, which it parses whole and keeps in over 1 MiB, and a folder, from
which a handshake reads the one issuer that it needs. Most systems put the same certificates in both.
"""

import re
import ssl
from contextlib import suppress
from pathlib import Path

# OpenSSL finds an issuer by the hash of its name.
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")


def system_context() -> ssl.SSLContext:
    """Blocks. It trusts what `ssl.create_default_context()` does."""
    paths = ssl.get_default_verify_paths()
    with suppress(OSError):
        if paths.cafile and paths.capath and _holds_all(Path(paths.capath), Path(paths.cafile)):
            return ssl.create_default_context(capath=paths.capath)
    return ssl.create_default_context()


def _holds_all(folder: Path, bundle: Path) -> bool:
    missing = _blocks(bundle)
    for file in folder.iterdir():
        if _HASHED_NAME.fullmatch(file.name) and file.exists():
            missing -= _blocks(file)
    return not missing


def _blocks(file: Path) -> set[bytes]:
    """The PEM blocks, without the comments between them."""
    return {block.partition(b"-----END")[0] for block in file.read_bytes().split(b"-----BEGIN")[1:]}

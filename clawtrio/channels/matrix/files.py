"""Uploads and downloads, which an encrypted room has encrypted too."""

import base64
import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import trio
from msgspec import field

from clawtrio.channels.downloads import downloading, save
from clawtrio.channels.matrix.api import ApiError, failure, path
from clawtrio.channels.matrix.client import Client
from clawtrio.channels.matrix.wire import Wire, parse
from clawtrio.channels.ogg import outline
from clawtrio.errors import UserError
from clawtrio.messages import Attachment, OutboundFile
from clawtrio.net.http import HttpError
from clawtrio.net.multipart import file_body
from clawtrio.ports import DownloadDelayed, DownloadFailed, SendRefused

UPLOAD_SECONDS = 120
CIPHER_SECONDS = 120
MAX_REDIRECTS = 3
MAX_VOICE_NOTE_BYTES = 8 * 1024 * 1024
_WAVEFORM_POINTS = 100
_CONTENT_URI = re.compile(r"mxc://([\w.\[\]:-]+)/([\w-]+)", re.ASCII)
_CIPHERS = trio.CapacityLimiter(2)


class _Key(Wire, frozen=True):
    k: str


class _File(Wire, frozen=True):
    """An attachment's `ref`. An unencrypted one has only its address."""

    url: str
    key: _Key | None = None
    iv: str = ""
    hashes: dict[str, str] = field(default_factory=dict)


class _Uploaded(Wire, frozen=True):
    content_uri: str


class _MediaConfig(Wire, frozen=True):
    upload_size: int | None = field(default=None, name="m.upload.size")


async def upload_limit(client: Client) -> int | None:
    """Raises ApiError or UserError."""
    return (await client.call("GET", path("media", "config", api="client/v1"), _MediaConfig)).upload_size


async def upload(client: Client, file: OutboundFile, encrypts: bool) -> dict[str, Any]:
    """The content of the message that shows the file."""
    source, kind = Path(file.path), file.mime_type.partition("/")[0]
    try:
        body = await file_body(source, " ".join(file.mime_type.split()))
        voice = await trio.to_thread.run_sync(_voice_fields, source) if file.as_voice else {}
    except OSError as error:
        raise SendRefused.unreadable(file, error) from None
    info = {"mimetype": file.mime_type, "size": body.length}
    content = voice | {
        "msgtype": f"m.{kind if kind in ('image', 'audio', 'video') else 'file'}",
        "body": file.file_name,
        "filename": file.file_name,
        "info": info | voice.get("info", {}),
    }
    if not encrypts:
        target = path("upload", api="media/v3", filename=file.file_name)
        return content | {
            "url": (await client.call("POST", target, _Uploaded, body, UPLOAD_SECONDS)).content_uri
        }

    key, counter = os.urandom(32), os.urandom(8) + bytes(8)
    scratch = source.with_name(f".encrypted.{os.urandom(4).hex()}.tmp")
    try:
        _, digest = await _apply_cipher(source, scratch, key + counter)
        target, body = path("upload", api="media/v3"), await file_body(scratch)
        uploaded = await client.call("POST", target, _Uploaded, body, UPLOAD_SECONDS)
    finally:
        with trio.CancelScope(shield=True), contextlib.suppress(OSError):
            await trio.Path(scratch).unlink()
    web_key = {"kty": "oct", "alg": "A256CTR", "ext": True, "key_ops": ["encrypt", "decrypt"]}
    web_key["k"] = base64.urlsafe_b64encode(key).decode().rstrip("=")
    secrets = {"v": "v2", "key": web_key, "iv": _encoded(counter), "hashes": {"sha256": _encoded(digest)}}
    return content | {"file": {"url": uploaded.content_uri, **secrets}}


def _voice_fields(source: Path) -> dict[str, Any]:
    """What makes clients show audio as a voice note. The specification has no stable names for it."""
    with source.open("rb") as audio:
        if not (shape := outline(audio.read(MAX_VOICE_NOTE_BYTES), _WAVEFORM_POINTS)):
            return {}
    duration = {"duration": round(shape.seconds * 1000)}
    waveform = {"waveform": [level * 4 for level in shape.waveform]}
    return {"info": duration, "org.matrix.msc1767.audio": duration | waveform, "org.matrix.msc3245.voice": {}}


async def download(client: Client, attachment: Attachment, target: Path, max_bytes: int) -> None:
    file = parse(attachment.ref, _File)
    if not (file and (address := _CONTENT_URI.fullmatch(file.url))):
        raise DownloadFailed("The message does not say where its file is.")
    url = client.server.url + path("media", "download", address[1], address[2], api="client/v1")
    async with downloading(attachment, target, max_bytes):
        try:
            await client.with_token(lambda token: _fetch(client, url, token, target, max_bytes))
        except (ApiError, HttpError, UserError) as error:
            raise (DownloadFailed if _is_lasting(error) else DownloadDelayed)(str(error)) from None
        if file.key:
            key, counter = _decoded(file.key.k), _decoded(file.iv)
            if (len(key), len(counter)) != (32, 16):
                raise DownloadFailed("The file's key is malformed.")
            digest, _ = await _apply_cipher(target, target, key + counter)
            if digest != _decoded(file.hashes.get("sha256", "")):
                raise DownloadFailed("The file was changed after it was sent.")


def _is_lasting(error: Exception) -> bool:
    if isinstance(error, HttpError):
        return error.is_final
    return isinstance(error, ApiError) and not error.is_transient


async def _fetch(client: Client, url: str, token: str, target: Path, max_bytes: int) -> None:
    headers = {"authorization": f"Bearer {token}"}
    for _ in range(MAX_REDIRECTS + 1):
        async with client.server.http.stream("GET", url, headers=headers, timeout=60) as response:
            if response.status == 200:
                return await save(response, target, max_bytes, "The homeserver")
            if response.status not in (307, 308):
                raise failure(response.status, response.headers, await response.read(64 * 1024), token)
        # A homeserver may keep its files elsewhere, and that place gets no token.
        url, headers = urljoin(url, response.headers.get("location", "")), {}
        if not url.startswith(("https://", f"{client.server.url}/")):
            break
    raise DownloadFailed("The homeserver redirects too often, or to an address without https.")


async def _apply_cipher(source: Path, target: Path, secret: bytes) -> tuple[bytes, bytes]:
    """The SHA-256 of the source, and of the target. Raises OSError."""
    command = [
        sys.executable,
        "-P",
        str(Path(__file__).with_name("file_cipher.py")),
        str(source),
        str(target),
    ]
    environment = {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ}
    reason = f"its cipher took more than {CIPHER_SECONDS} s"
    async with _CIPHERS:
        with trio.move_on_after(CIPHER_SECONDS):
            done = await trio.run_process(
                command, stdin=secret, capture_stdout=True, capture_stderr=True, check=False, env=environment
            )
            if done.returncode == 0:
                before, after = map(bytes.fromhex, done.stdout.decode().split())
                return before, after
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its cipher failed"
    raise OSError(0, reason)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def _decoded(text: str) -> bytes:
    """Either alphabet of unpadded Base64. Empty if it is malformed."""
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return b""

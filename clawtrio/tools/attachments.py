"""Copies what an agent wants to send into the gateway's own folder, where the outbox can rely on it."""

import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import trio

from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.messages import OutboundFile
from clawtrio.net.dial import AddressFilter
from clawtrio.net.download import open_url
from clawtrio.net.errors import HttpError
from clawtrio.net.public import is_public
from clawtrio.tools.policy import policy_for
from clawtrio.tools.tool import Context, ToolError
from clawtrio.tools.web.fetch import explain, request_headers

MAX_SECONDS = 120
_PIECE_BYTES = 1024 * 1024
_UNKNOWN_TYPE = "application/octet-stream"


async def export(
    context: Context, source: str, max_bytes: int, *, allow_address: AddressFilter = is_public
) -> OutboundFile:
    """`source` is a URL, or a path as the session's own tools see it. Raises ToolError."""
    source = source.strip()
    try:
        with trio.move_on_after(MAX_SECONDS):
            if re.match(r"(?i)(?!file:)[a-z][a-z0-9+.-]*://", source):
                return await _from_url(context, source, max_bytes, allow_address)
            return await _from_path(context, source, max_bytes)
        reason = f"copying it took more than {MAX_SECONDS} s"
    except HttpError as error:
        reason = explain(error)
    except OSError as error:
        reason = error.strerror or str(error)
    except (ToolError, UserError, ValueError) as error:
        reason = str(error)
    raise ToolError(f"Cannot attach {source[:200]}: {reason.rstrip('.')}.")


def _require(context: Context, *any_of: str) -> None:
    """Attaching must not be a way around the tool policy."""
    caller, place, model = context.caller, context.place, context.caller.model
    policy = policy_for(
        context.config,
        caller.agent_id,
        caller.session_key,
        model.provider,
        model.id,
        place.sandboxed,
        place.workspace_access,
        caller.rights,
    )
    verdicts = [policy.verdict(tool) for tool in any_of]
    if not any(verdict.allowed for verdict in verdicts):
        raise ToolError(f"that needs the tool {any_of[0]}, which is {verdicts[0].reason}")


def _media_folder(context: Context) -> Path:
    return context.config.paths.state_dir / "media" / context.caller.agent_id


def outbound_folder(context: Context) -> Path:
    """Where the copies wait to be sent. No tool can read them."""
    return (context.caller.seat.store or _media_folder(context)) / "outbound"


def _is_kept_by_gateway(context: Context, path: Path) -> bool:
    """An attachment or a screenshot, say. Whether it is this seat's is for the executor to decide."""
    seat = context.caller.seat
    in_store = seat.store and path.is_relative_to(seat.store) and not path.is_relative_to(seat.folder)
    return in_store or path.is_relative_to(_media_folder(context))


async def _from_url(context: Context, url: str, max_bytes: int, allow_address: AddressFilter) -> OutboundFile:
    settings = context.config.tools.web.fetch
    _require(context, "web_fetch")
    if not settings.enabled:
        raise ToolError("tools.web.fetch.enabled is false")
    async with open_url(
        url,
        allow_address=allow_address,
        max_redirects=settings.max_redirects,
        timeout=settings.timeout_seconds,
        headers=request_headers(settings, "*/*"),
    ) as download:
        if download.status != 200:
            raise ToolError(f"the server answered with status {download.status}")
        name = unquote(urlsplit(download.url).path)
        return await _store(context, name, download.media_type, download.receive_some, max_bytes)


async def _from_path(context: Context, path: str, max_bytes: int) -> OutboundFile:
    place = context.place
    if path[:7].lower() == "file://":
        path = unquote(urlsplit(path).path)
    elif path.startswith("~/") and not place.sandboxed:
        path = f"{context.config.paths.home}{path[1:]}"
    path = posixpath.normpath(posixpath.join(place.workdir, path))
    if not _is_kept_by_gateway(context, Path(path)):
        _require(context, "read", "exec")
    offset = 0

    async def next_piece() -> bytes:
        nonlocal offset
        piece = await place.executor.read(path, _PIECE_BYTES, offset)
        offset += len(piece)
        return piece

    return await _store(context, path, "", next_piece, max_bytes)


async def _store(
    context: Context,
    path: str,
    declared_type: str,
    next_piece: Callable[[], Awaitable[bytes]],
    max_bytes: int,
) -> OutboundFile:
    def pieces() -> Iterator[bytes]:
        size = 0
        while piece := trio.from_thread.run(next_piece):
            size += len(piece)
            if size > max_bytes:
                raise ToolError(f"it is larger than the limit of {max_bytes:,} bytes")
            yield piece
        if not size:
            raise ToolError("it is empty")

    def copy() -> OutboundFile:
        name, mime_type = _describe(path, declared_type)
        suffix = re.search(r"\.[A-Za-z0-9]{1,10}$|$", name)
        stored_name = os.urandom(16).hex() + (suffix[0] if suffix else "")
        target = outbound_folder(context) / stored_name
        write_atomic(target, pieces())
        return OutboundFile(str(target), name, mime_type)

    return await trio.to_thread.run_sync(copy)


def _describe(path: str, declared_type: str) -> tuple[str, str]:
    """A name and a type that are safe in a header. The first call reads the system's table of types."""
    import mimetypes

    name = re.sub(r'[\x00-\x1f\x7f"\\\ud800-\udfff]', "_", posixpath.basename(path))[-120:] or "file"
    if declared_type != _UNKNOWN_TYPE and re.fullmatch(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}", declared_type):
        return name if "." in name else name + (mimetypes.guess_extension(declared_type) or ""), declared_type
    guessed, compression = mimetypes.guess_type(f"./{name}")
    return name, guessed if guessed and not compression else _UNKNOWN_TYPE

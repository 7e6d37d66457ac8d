"""Files between a chat and an agent. What a person sends is kept where only they can read it."""

import re
import shutil
from pathlib import Path

import trio
from msgspec.structs import replace

from clawtrio.config.channel_type import channel_type
from clawtrio.conversation import ChatFile
from clawtrio.errors import UserError
from clawtrio.files import make_directory, sync_file
from clawtrio.journal import inbox
from clawtrio.journal.records import Work
from clawtrio.media import session_files
from clawtrio.messages import Address, Attachment, OutboundFile
from clawtrio.people.seats import seat_of
from clawtrio.person import Role
from clawtrio.ports import (
    Caller,
    DownloadDelayed,
    DownloadFailed,
    Downloads,
    DownloadTooLarge,
    HasUploadLimit,
)
from clawtrio.runtime.queue.outages import Outages, Postponed
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.snapshot import Snapshot, Snapshots
from clawtrio.runtime.turn.received import Received
from clawtrio.tools.tool import Context

MB = 1024 * 1024
# The most files in one message, in or out.
MAX_FILES = 10
# The largest file to or from an API client.
MAX_CLIENT_FILE_BYTES = 1000 * MB
# The pauses between attempts at a download, before its message waits. The account may still be connecting.
DOWNLOAD_RETRY_SECONDS = (1, 4)
DOWNLOAD_TIMEOUT_SECONDS = 300
# A larger file that runs out of time would do so at every try, and hold up its account's downloads.
MAX_RETRIED_BYTES = 50 * MB
_RECORDINGS = (".aac", ".amr", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".weba")


class Downloader:
    """Fetches a message's attachments through the account that received it."""

    def __init__(self, snapshots: Snapshots, workers: OutboxWorkers, outages: Outages) -> None:
        self._snapshots = snapshots
        self._workers = workers
        self._outages = outages

    async def fetch(self, work: Work, number: int) -> Path:
        """Download one attachment, unless it is there already. Raises DownloadFailed or Postponed."""
        assert work.message
        attachment = work.message.files[number]
        seat = seat_of(self._snapshots.current.household, [work])
        name = _safe_name(attachment)
        path, earlier = (seat.attachments / f"{stem}-{name}" for stem in inbox.stems_of(work, number))
        if await trio.Path(earlier).exists():
            return earlier
        if not await trio.Path(path).exists():
            chat = work.message.address
            key, subject = (
                ("download", chat.channel, chat.account_id),
                f"files from {chat.channel}/{chat.account_id}",
            )
            pauses = () if self._outages.find([key]) else DOWNLOAD_RETRY_SECONDS
            try:
                await self._download(chat, attachment, path, pauses, seat.role)
            except DownloadDelayed as delay:
                raise Postponed(self._outages.failed(key, subject, "download", str(delay))) from None
            self._outages.worked([key])
        return path

    async def receive(self, context: Context, work: Work, number: int, files: int) -> Received:
        """Fetch one of a turn's `files` attachments, and put it where the turn's tools can read it."""
        if not work.message:
            return await _receive_upload(context, work.uploads[number], files)
        attachment = work.message.files[number]
        name = _safe_name(attachment)
        try:
            path = await self.fetch(work, number)
        except DownloadFailed as failure:
            return _missing(attachment.kind, name, str(failure).rstrip("."))
        return await _receive(context, path, attachment.kind, attachment.file_name or name, files)

    async def _download(
        self, chat: Address, attachment: Attachment, path: Path, pauses: tuple[float, ...], role: Role
    ) -> None:
        await trio.to_thread.run_sync(make_directory, path.parent)
        disk = await trio.to_thread.run_sync(shutil.disk_usage, path.parent)
        limit, source = min(
            _limit(self._snapshots.current, chat, is_download=True),
            (room_for_a_file(disk.total, disk.free, role) // MB * MB, "what my disk can spare"),
        )
        too_large = f"it is larger than {limit / MB:g} MB ({source})"
        if (attachment.size or 0) > limit:
            raise DownloadFailed(too_large)
        partial = trio.Path(path.with_name(f".{path.name}.part"))
        with trio.move_on_after(DOWNLOAD_TIMEOUT_SECONDS):
            for pause in (*pauses, None):
                try:
                    if not (worker := self._workers.of(chat)):
                        raise DownloadDelayed(f"{chat.channel}/{chat.account_id} is not connected.")
                    if not isinstance(worker.channel, Downloads):
                        raise DownloadFailed(f"{chat.channel} hands over no files")
                    await worker.channel.download(attachment, Path(partial), limit)
                    # Synced before the rename: a power cut could leave an empty file that looks complete.
                    await trio.to_thread.run_sync(sync_file, Path(partial))
                    await partial.replace(path)
                    return
                except DownloadTooLarge:
                    raise DownloadFailed(too_large) from None
                except DownloadDelayed:
                    if pause is None:
                        raise
                    await trio.sleep(pause)
        failure = DownloadFailed if (attachment.size or 0) > MAX_RETRIED_BYTES else DownloadDelayed
        raise failure(f"The download took more than {DOWNLOAD_TIMEOUT_SECONDS} s.")


def is_recording(upload: ChatFile) -> bool:
    return not upload.is_picture and upload.name.lower().endswith(_RECORDINGS)


async def _receive_upload(context: Context, upload: ChatFile, files: int) -> Received:
    caller = context.caller
    if path := await trio.to_thread.run_sync(session_files.find, caller.seat, caller.session_key, upload.id):
        received = await _receive(
            context, path, "audio" if is_recording(upload) else "file", upload.name, files
        )
        if upload.problem and received.file:
            return replace(
                received, problem=upload.problem, file=replace(received.file, problem=upload.problem)
            )
        return received
    return _missing("file", session_files.safe_name(upload.name), "it has been deleted")


def _missing(kind: str, name: str, reason: str) -> Received:
    problem = f"I could not take `{name}`: {reason}."
    note = f"[The sender's {kind} {name} is missing: {reason}]"
    return Received(note, problem=problem, file=ChatFile(name, problem=problem))


async def _receive(context: Context, path: Path, kind: str, name: str, files: int) -> Received:
    """`name` is the one that the sender gave the file."""
    try:
        place = await context.place.executor.share(path)
    except (OSError, UserError) as error:
        place = f"{session_files.safe_name(name) or kind}, which your tools cannot open: {error}"
    received = None
    if kind not in ("audio", "video"):
        from clawtrio.runtime.turn.documents import receive_document
        from clawtrio.runtime.turn.pictures import receive_picture

        received = await receive_picture(context, path, place) or await receive_document(
            context, path, place, name, files
        )
    received = received or Received(f"[{kind} attached: {place}]")
    file = await trio.to_thread.run_sync(session_files.describe, path, name[:200])
    return replace(received, file=replace(file, problem=received.problem))


def room_for_a_file(total: int, free: int, role: Role) -> int:
    """In bytes. On a full disk no message is accepted, and several downloads may run at once.

    Guests are stopped first, so that they cannot use up the room for the household's files.
    """
    if role == "guest":
        return max(free - min(1000 * MB, total // 10), 0) // 20
    return max(free - min(100 * MB, total // 100), 0) // 4


def _safe_name(attachment: Attachment) -> str:
    name = session_files.safe_name(attachment.file_name or "")
    subtype = re.search(r"/([a-z0-9]{1,5})(?:;|$)", attachment.mime_type or "")
    return name or (f"{attachment.kind}.{subtype[1]}" if subtype else attachment.kind)


async def attach(
    snapshot: Snapshot, workers: OutboxWorkers, context: Context, source: str, to: Address
) -> OutboundFile:
    """Copy a path or URL into the media folder, to be sent. Raises ToolError, with a message for the chat."""
    limit, worker = _limit(snapshot, to, is_download=False)[0], workers.of(to)
    if worker and isinstance(worker.channel, HasUploadLimit):
        limit = min(limit, await worker.channel.upload_limit() or limit)
    return await _export(context, source, limit)


async def attach_for_client(context: Context, source: str) -> ChatFile:
    """The same for a turn that answers an API client, which fetches the copy later. Raises ToolError."""
    caller = context.caller
    disk = await trio.to_thread.run_sync(shutil.disk_usage, context.config.paths.state_dir)
    limit = min(MAX_CLIENT_FILE_BYTES, room_for_a_file(disk.total, disk.free, caller.seat.role))
    copy = await _export(context, source, limit)
    return await trio.to_thread.run_sync(
        session_files.keep_sent, caller.seat, caller.session_key, Path(copy.path), copy.file_name
    )


async def _export(context: Context, source: str, max_bytes: int) -> OutboundFile:
    from clawtrio.tools.attachments import export

    return await export(context, source, max_bytes)


def answers_a_client(caller: Caller) -> bool:
    """Whether the turn's answer is read through the API, as in the web and terminal chats.

    A turn of the origin `system` follows up another, as when a background command has ended.
    """
    return caller.address is None and caller.origin in ("api", "system")


def _limit(snapshot: Snapshot, chat: Address, *, is_download: bool) -> tuple[int, str]:
    """The largest file in bytes, and where that limit comes from."""
    account, service = snapshot.account(chat), channel_type(chat.channel)
    if account.media_max_mb is not None:
        return round(account.media_max_mb * MB), f"channels.{chat.channel}.mediaMaxMb"
    # An account that has left the config has none of its channel's own keys.
    limits = service.file_limits(account if isinstance(account, service.account) else service.account())
    megabytes = limits.download_mb if is_download else limits.upload_mb
    return round(megabytes * MB), f"the limit on {service.label or chat.channel}"

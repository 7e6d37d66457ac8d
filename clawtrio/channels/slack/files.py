"""Files to and from Slack."""

from pathlib import Path

from clawtrio.channels.downloads import check_size, downloading, save
from clawtrio.channels.slack.api import TIMEOUT_SECONDS, ApiError, WebApi, as_send_errors
from clawtrio.channels.slack.wire import FileInfo, UploadSlot
from clawtrio.jsonio import dumps
from clawtrio.messages import Attachment, OutboundFile
from clawtrio.net.backoff import retry_after
from clawtrio.net.http import HttpError
from clawtrio.net.multipart import file_body
from clawtrio.net.urls import Origin, split_url
from clawtrio.ports import DownloadFailed, SendRefused

_FILE_HOST = Origin(tls=True, host="files.slack.com", port=443)


async def download(api: WebApi, attachment: Attachment, target: Path, max_bytes: int) -> None:
    async with downloading(attachment, target, max_bytes):
        with as_send_errors():
            # An event from a channel shared with another company gives a file's id and nothing more.
            file = (await api.call("files.info", FileInfo, file=attachment.ref)).file
            check_size(file.size or 0, max_bytes)
            if not (url := file.url_private_download or file.url_private):
                raise DownloadFailed("Slack does not let the bot read this file.")
            # Whoever shares a file from elsewhere chooses its address, and would be sent the token.
            if split_url(url)[0] not in (_FILE_HOST, split_url(api.root)[0]):
                raise DownloadFailed("The file is kept outside Slack, so it was not downloaded.")
            async with api.http.stream("GET", url, headers=api.authorization) as response:
                await save(response, target, max_bytes, "Slack")


async def upload(api: WebApi, file: OutboundFile, chat_id: str, thread_ts: str | None) -> str:
    """Returns the file's id: Slack makes its message later. Nothing shows before the last step."""
    try:
        body = await file_body(Path(file.path))
        if not body.length:
            raise SendRefused(f"{file.file_name} is empty, and Slack takes no empty file")
        slot = await api.call(
            "files.getUploadURLExternal", UploadSlot, filename=file.file_name, length=body.length
        )
        response = await api.http.request("POST", slot.upload_url, body=body, timeout=TIMEOUT_SECONDS)
    except OSError as error:
        raise SendRefused.unreadable(file, error) from None
    except HttpError as error:
        raise ApiError(f"cannot upload to Slack: {error}") from None
    if response.status != 200:
        code = "file_too_large" if response.status == 413 else None
        reason = f"Slack did not take {file.file_name} (HTTP {response.status})"
        raise ApiError(reason, code, retry_after(response.headers))
    files = dumps([{"id": slot.file_id, "title": file.file_name}]).decode()
    await api.do("files.completeUploadExternal", files=files, channel_id=chat_id, thread_ts=thread_ts)
    return slot.file_id

"""The adapter for the service in `server.py`."""

import base64

import trio

from clawtrio.channels.downloads import downloading, save
from clawtrio.channels.markdown import PLAIN, off_the_loop, render
from clawtrio.config import required
from clawtrio.errors import UserError
from clawtrio.jsonio import dumps, loads
from clawtrio.messages import Address, Attachment, Inbound, Quote, Sender
from clawtrio.net.http import HttpError
from clawtrio.ports import SendFailed, SendRefused
from tests.channels.toy.spec import TOY


def open_account(config, account_id, http, commands):
    account = TOY.accounts(config)[account_id]
    if not (account.server and account.token):
        raise UserError(f"Set server and token under {TOY.config_path(config, account_id)}.")
    return Toy(account_id, http, required(account.server), required(account.token))


class Toy:
    typing_seconds = 5.0

    def __init__(self, account_id, http, server, token):
        self._account_id, self._http, self._server = account_id, http, server
        self._headers = {"authorization": token}

    async def run(self, ingress):
        me = (await self._call("me"))["id"]
        ingress.connected()
        after = int(await ingress.cursor() or 0)
        while True:
            if events := await self._call("events", after=after):
                messages = [self._inbound(event, me) for event in events if event["from"] != me]
                await ingress.accept(messages, str(events[-1]["id"]))
                after = events[-1]["id"]

    async def send(self, message):
        if not message.file:
            return await self._call("post", chat=message.address.chat_id, **await _text(message))
        try:
            content = await trio.Path(message.file.path).read_bytes()
        except OSError as error:
            raise SendRefused.unreadable(message.file, error) from None
        file = [message.file.file_name, message.file.mime_type, base64.b64encode(content).decode()]
        return await self._call("post", chat=message.address.chat_id, file=file)

    def edit_interval(self, address):
        return 1.0

    async def edit(self, message, message_id):
        await self._call("edit", id=message_id, **await _text(message))

    async def delete(self, address, message_id):
        await self._call("delete", id=message_id)

    async def show_typing(self, message):
        await self._call("typing", chat=message.address.chat_id)

    async def react(self, message, emoji, *, remove=False):
        await self._call("react", id=message.message_id, emoji=None if remove else emoji)

    async def download(self, attachment, target, max_bytes):
        url = f"{self._server}/files/{attachment.ref}"
        async with (
            downloading(attachment, target, max_bytes),
            self._http.stream("GET", url, headers=self._headers) as response,
        ):
            await save(response, target, max_bytes, "Toy")

    async def _call(self, method, **params):
        url = f"{self._server}/{method}"
        try:
            response = await self._http.request("POST", url, headers=self._headers, body=dumps(params))
        except HttpError as error:
            raise SendFailed(f"cannot reach Toy: {error}") from None
        if response.status != 200:
            raise (SendRefused if response.status < 500 else SendFailed)(f"Toy answered {response.status}")
        return loads(response.body)

    def _inbound(self, event, me):
        is_direct, quoted = event["chat"].startswith("dm/"), event["quote"]
        return Inbound(
            address=Address("toy", self._account_id, event["chat"]),
            message_id=str(event["id"]),
            sender=Sender(event["from"], event["name"]),
            text=event["text"],
            sent_at_ms=event["at"],
            peer_kind="dm" if is_direct else "group",
            peer_id=event["from"] if is_direct else event["chat"],
            mentions_bot=me in event["text"].split(),
            quote=quoted and Quote(str(quoted["id"]), quoted["name"], quoted["text"]),
            attachments=tuple(
                Attachment(_kind(mime_type), ref, mime_type, name, size)
                for ref, name, mime_type, size in event["files"]
            ),
        )


def _kind(mime_type):
    kind = mime_type.partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "file"


async def _text(message):
    return {"text": await off_the_loop(render, message.text, PLAIN), "quiet": True}

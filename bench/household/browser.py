"""What a browser asks of the gateway when the owner opens the web chat, writes, and looks around."""

import contextlib
import time
import urllib.request
import uuid
from pathlib import Path

import clawtrio.gateway
from clawtrio.gateway.client import Client, connect_params
from clawtrio.gateway.client.json_socket import JsonSocket

PAGES = Path(clawtrio.gateway.__file__).parent / "web"
VIEWS = ("health", "channels.status", "people.list", "reminders.list", "notes.list", "conversations.list")


def look(port, token, text):
    """Returns what the chat shows once `text` is answered. It blocks."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    parts = (file.relative_to(PAGES.parent) for file in PAGES.rglob("*") if file.suffix in (".js", ".css"))
    for name in ("", *parts):
        opener.open(f"http://127.0.0.1:{port}/{name}", timeout=60).read()
    with contextlib.closing(JsonSocket(f"ws://127.0.0.1:{port}", 60)) as socket:
        client = Client(socket)
        client.receive()
        client.call("connect", connect_params({"token": token}) | {"caps": ["chat-view"]})
        chat = {"sessionKey": client.call("chat.open")["sessionKey"]}
        client.call("chat.unread")
        client.call("chat.view", chat)
        client.call("chat.send", chat | {"message": text, "idempotencyKey": str(uuid.uuid4())})
        deadline = time.monotonic() + 60
        while (view := client.call("chat.view", chat)).get("isBusy"):
            if time.monotonic() > deadline:
                break
            time.sleep(0.05)
        texts = [item["text"] for item in view["items"] if item.get("text")]
        client.call("markdown.parse", {"texts": texts[-20:]})
        client.call("chat.seen", chat)
        for method in (*VIEWS, "usage.report"):
            client.call(method)
    return texts[-1]

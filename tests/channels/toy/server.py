"""The toy chat service. `events` is a long poll, and asking after an id forgets all up to it."""

import base64
import itertools
import re
import time

from tests.fakes.server import FakeServer, UploadedFile

BOT, TOKEN, MAX_LENGTH = "~bot", "toy-secret-4d1f", 500


class FakeToy(FakeServer):
    def __init__(self):
        super().__init__()
        self.pending, self.typing = [], set()
        self.written, self.posts, self.files, self.reactions = {}, {}, {}, {}
        self.next_post_fails_with = None
        self._ids = itertools.count(1)

    def write(self, chat, sender, name, text, file=None, reply_to=None):
        with self.changed:
            number = next(self._ids)
            self.files[str(number)] = file
            event = self.written[str(number)] = {
                "id": number,
                "chat": chat,
                "from": sender,
                "name": name,
                "text": text,
                "at": int(time.time() * 1000),
                "files": [[str(number), file.file_name, file.mime_type, len(file.content)]] if file else [],
                "quote": self.written.get(reply_to),
            }
            self.pending.append(event)
            self.changed.notify_all()
        return str(number)

    def handle(self, request):
        if request.headers.get("authorization") != TOKEN:
            return request.reply(401)
        if request.path.startswith("/files/"):
            return request.reply(200, self.files[request.path.removeprefix("/files/")].content)
        with self.changed:
            status, result = self._call(request.path[1:], request.json())
        request.reply_json(result, status)

    def _call(self, method, params):
        if len(params.get("text", "").encode("utf-16-le")) > 2 * MAX_LENGTH:
            return 413, None
        match method:
            case "me":
                return 200, {"id": BOT}
            case "events":
                self.pending = [event for event in self.pending if event["id"] > params["after"]]
                self.changed.wait_for(lambda: self.pending or not self.is_up, 10)
                return 200, list(self.pending)
            case "post":
                status, self.next_post_fails_with = self.next_post_fails_with, None
                if status:
                    return status, None
                self.posts[post_id := str(next(self._ids))] = (params["chat"], *_content(params))
                return 200, post_id
            case "edit" if params["id"] in self.posts:
                self.posts[params["id"]] = (self.posts[params["id"]][0], *_content(params))
            case "delete":
                self.posts.pop(params["id"], None)
            case "typing":
                self.typing.add(params["chat"])
            case "react":
                self.reactions[params["id"]] = params["emoji"]
            case _:
                return 404, None
        return 200, None


def _content(params):
    """The text, the file, and whether it pings: `~name` does, unless the post is `quiet`."""
    text, file = params.get("text", ""), params.get("file")
    pings = bool(re.search(r"~\w", text)) and not params.get("quiet")
    return text, file and UploadedFile(*file[:2], base64.b64decode(file[2])), pings

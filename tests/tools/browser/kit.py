import json
import re
from pathlib import Path

from tests.fakes.server import FakeServer


class Site(FakeServer):
    def __init__(self):
        super().__init__()
        self.pages, self.seen = {}, []

    def page(self, path, html, **headers):
        self.pages[path] = (html, headers)
        return self.url + path

    def named(self, name):
        return self.url.replace("127.0.0.1", name)

    def handle(self, request):
        self.seen.append(request)
        if request.path == "/silent":
            request.socket.recv(1)
            return
        html, headers = self.pages.get(request.path, ("<title>Other</title>Another page", {}))
        status = 302 if "Location" in headers else 200
        request.reply(status, html.encode(), {"Content-Type": "text/html; charset=utf-8", **headers})


class Driver:
    def __init__(self, turn):
        self.turn = turn

    async def __call__(self, action, **arguments):
        return await self.turn.ok("browser", action=action, **arguments)

    async def json(self, action, **arguments):
        return json.loads(await self(action, **arguments))

    async def error(self, action, **arguments):
        return await self.turn.error("browser", action=action, **arguments)

    async def act(self, kind, **request):
        return await self("act", request={"kind": kind, **request})

    async def value(self, fn, **request):
        return json.loads((await self.act("evaluate", fn=fn, **request)).partition("\n")[2])

    async def refs(self):
        """By the name of their element."""
        return dict(re.findall(r'- \w+ "([^"]*)" \[ref=(e\d+)\]', await self("snapshot")))


def processes_using(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"--user-data-dir={folder}".encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found

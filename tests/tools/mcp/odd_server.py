"""A stdio server with the habits of real ones: a banner, pings, pages, bad entries and broken text."""

import json
import os
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), end="\r\n", flush=True)


def call(name):
    if name == "huge":
        return "x" * 17 * 1024 * 1024
    if name == "ping":
        send(id="p", method="ping")
        return sys.stdin.readline()
    return {"who": f"{os.environ.get('WHO')} {os.getpid()}", "half": "a\ud83d", "long": "x" * 60_000}.get(
        name, name
    )


print("Listening on stdio!", flush=True)
print("chatter " * 20_000, file=sys.stderr, flush=True)
for line in iter(sys.stdin.readline, ""):
    request = json.loads(line)
    params = request.get("params", {})
    if os.environ.get("STATELESS") and "_meta" not in params:
        send(id=request["id"], error={"code": -32602, "message": "Missing _meta"})
    elif request["method"] == "server/discover":
        send(id=request["id"], result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
    elif request["method"] == "initialize":
        version = os.environ.get("VERSION", "2024-11-05")
        send(id=request["id"], result={"protocolVersion": version, "capabilities": {"tools": {}}})
    elif request["method"] == "tools/list":
        names, shortest = sys.argv[1:], 0 if os.environ.get("STATELESS") else 1
        page = len(params["cursor"]) + 1 - shortest if "cursor" in params else 0
        more = {"nextCursor": "." * (page + shortest)} if page + 1 < len(names) else {}
        send(id=request["id"], result={"tools": [{"name": names[page]}, {"name": None}], **more})
    elif request["method"] == "tools/call" and params["name"] != "silent":
        send(id=request["id"], result={"content": [{"type": "text", "text": call(params["name"])}]})

"""A server whose lists and answers are as large as a test asks. Run as a script, it speaks stdio."""

import json
import os
import sys


def reply_to(request, tool_count=1, page_size=1):
    """A call's `content` comes back, in a message of `size` bytes. With none, the process's id does."""
    params = request.get("params", {})
    arguments = params.get("arguments", {})
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    elif request["method"] == "tools/list":
        start = int(params.get("cursor", 0))
        end = min(start + page_size, tool_count)
        tools = [
            {"name": f"t{number}", "description": "d" * (2000 + number % 2)} for number in range(start, end)
        ]
        result = {"tools": tools, "nextCursor": str(end) if end < tool_count else None}
    else:
        result = {"content": arguments.get("content", [{"type": "text", "text": str(os.getpid())}])}
    message = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result})
    return message.encode().ljust(arguments.get("size", 0))


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            sys.stdout.buffer.write(reply_to(request, *map(int, sys.argv[1:])) + b"\n")
            sys.stdout.buffer.flush()

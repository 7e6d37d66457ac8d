"""A Bot API and a model on one loopback port, over TLS, made to cost as little as possible.

The fakes in tests/ check and keep every request, which would be most of what a run measured. These
keep nothing. A question carries a number, and counts as answered once its own chat shows that number.
"""

import asyncio
import itertools
import re
import time
from collections import defaultdict, deque
from typing import NamedTuple
from urllib.parse import parse_qsl

import orjson

from bench.rig.certificates import certificates

NOTE = "The spare key is under the third flowerpot."
# Each adds the note to the next request once more: as an argument, and then as a result.
TOOL_CALLS = ("write", {"path": "note.txt", "content": NOTE}), ("read", {"path": "note.txt"})
# After this long with no question, model request or answer, the open questions count as lost.
PATIENCE_SECONDS = 20
_QUESTION = re.compile(rb"question(\d+)x")
_ANSWER = re.compile(r"answer(\d+)x")
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


class Unanswered(Exception):
    pass


class Script(NamedTuple):
    """How the model answers."""

    words: int = 12
    word_by_word: bool = False
    pause: float = 0  # Seconds between deltas.
    uses_tools: bool = False  # It makes the TOOL_CALLS, one after another, before the answer.


INSTANT = Script()


class Bot:
    def __init__(self, bot_id):
        self.token = f"{bot_id}:{'t' * 35}"
        self.me = {"id": bot_id, "is_bot": True, "first_name": "Bench", "username": f"bench{bot_id}_bot"}
        self.updates = deque()
        self.arrived = asyncio.Event()
        self.polled = asyncio.Event()

    async def poll(self, params):
        self.polled.set()
        while self.updates and self.updates[0]["update_id"] < int(params.get("offset", 0)):
            self.updates.popleft()
        if not self.updates:
            self.arrived.clear()
            timer = asyncio.get_running_loop().call_later(float(params.get("timeout", 0)), self.arrived.set)
            await self.arrived.wait()
            timer.cancel()
        return list(itertools.islice(self.updates, 100))


class Question:
    def __init__(self, bot, chat, script):
        self.bot, self.chat, self.script = bot, chat, script
        self.calls = 0
        self.answered = asyncio.get_running_loop().create_future()


class Services:
    def __init__(self, accounts):
        # Far above the chats' ids: a bot passes over what seems to come from itself.
        self.bots = [Bot(7_000_000_001 + n) for n in range(accounts)]
        # What the gateway needs in the config of its model.
        self.model_fields = {}
        self.requests = 0
        self.prompt_characters = 0
        self.stalled_seconds = 0
        self._moved_at = time.perf_counter()
        self.patience_seconds = PATIENCE_SECONDS
        self._by_token = {bot.token: bot for bot in self.bots}
        self._open = {}
        self._numbers = itertools.count(1)
        self._message_ids = defaultdict(lambda: itertools.count(1))
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, "127.0.0.1", 0, backlog=512, limit=2**20, ssl=certificates().server
        )
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def ask(self, chat, script=INSTANT):
        """Write in a chat, and return the seconds until it shows the whole answer, or None if never."""
        number, bot = next(self._numbers), self.bots[chat % len(self.bots)]
        self._open[number] = question = Question(bot, chat, script)
        sender = {"id": chat, "is_bot": False, "first_name": f"User{chat}"}
        message = self._message(chat, sender, f"What is on the list for today? question{number}x")
        bot.updates.append({"update_id": number, "message": message})
        bot.arrived.set()
        self._moved_at = started = time.perf_counter()
        while not question.answered.done():
            await asyncio.wait([question.answered], timeout=1)
            self._give_up_if_stalled()
        del self._open[number]
        return (answered_at := question.answered.result()) and answered_at - started

    def _give_up_if_stalled(self):
        if (stall := time.perf_counter() - self._moved_at) > self.patience_seconds:
            self.stalled_seconds += stall
            self._moved_at += stall
            for question in self._open.values():
                if not question.answered.done():
                    question.answered.set_result(None)

    def _message(self, chat, sender, text):
        head = {"message_id": next(self._message_ids[chat]), "date": int(time.time())}
        return head | {"chat": {"id": chat, "type": "private"}, "from": sender, "text": text}

    async def _serve(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(found[1])) if (found := _LENGTH.search(head)) else b""
                self.requests += 1
                path = head.split(b" ", 2)[1].decode()
                if path.endswith("/chat/completions"):
                    await self._complete(body, writer)
                elif path.startswith("/file/"):
                    self._send_file(path, writer)
                else:
                    _reply(writer, await self._bot_api(path, body))
        except (asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            pass
        finally:
            self._connections.discard(task)
            writer.transport.abort()

    def _send_file(self, path, writer):
        raise ConnectionError("these services have no files")

    async def _bot_api(self, path, body):
        token, _, method = path.removeprefix("/bot").partition("/")
        if not (bot := self._by_token.get(token)):
            return {"ok": False, "error_code": 404, "description": "Not Found"}
        params = orjson.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
        if method == "getUpdates":
            result = await bot.poll(params)
        elif method in ("sendMessage", "editMessageText"):
            self._shown(bot, int(params["chat_id"]), params["text"])
            result = self._message(int(params["chat_id"]), bot.me, params["text"])
        else:
            result = {"getMe": bot.me, "getWebhookInfo": {"url": ""}}.get(method, True)
        return {"ok": True, "result": result}

    def _shown(self, bot, chat, text):
        question = (found := _ANSWER.search(text)) and self._open.get(int(found[1]))
        if question and (question.bot, question.chat) == (bot, chat) and not question.answered.done():
            self._moved_at = time.perf_counter()
            question.answered.set_result(self._moved_at)

    async def _complete(self, body, writer):
        found = _QUESTION.match(body, max(body.rfind(b"today? question"), 0) + len("today? "))
        if not (question := found and self._open.get(int(found[1]))):
            # Some programs ask for a title or a summary on the side.
            return await _answer(writer, body, [{"content": "Nothing to add."}], "stop")
        self.prompt_characters = self.prompt_characters or _prompt_characters(body)
        script, self._moved_at = question.script, time.perf_counter()
        if body.count(NOTE.encode(), found.end()) < question.calls and not question.answered.done():
            question.answered.set_exception(Unanswered("the `read` tool did not return the file"))
        elif script.uses_tools and question.calls < len(TOOL_CALLS):
            name, arguments = TOOL_CALLS[question.calls]
            question.calls += 1
            function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
            call = {"index": 0, "id": f"call{int(found[1])}n{question.calls}", "type": "function"}
            return await _answer(
                writer, body, [{"tool_calls": [call | {"function": function}]}], "tool_calls"
            )
        words = ["milk "] * (script.words - 1) + [f"answer{int(found[1])}x"]
        deltas = [{"content": text} for text in (words if script.word_by_word else ["".join(words)])]
        return await _answer(writer, body, deltas, "stop", script.pause)


def _prompt_characters(body):
    request = orjson.loads(body)
    system = [each["content"] for each in request["messages"] if each["role"] in ("system", "developer")]
    return sum(len(orjson.dumps(part).decode()) for part in (*system, request.get("tools", [])))


def _reply(writer, value):
    body = orjson.dumps(value)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
    writer.write(head + body)


def _chunk(data):
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


async def _answer(writer, request, deltas, reason, pause=0):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "small"}
    tokens = len(request) // 4
    usage = {"usage": {"prompt_tokens": tokens, "completion_tokens": 12, "total_tokens": tokens + 12}}
    if not re.search(rb'"stream": ?true', request):
        message = {"role": "assistant", "content": "".join(delta.get("content", "") for delta in deltas)}
        return _reply(writer, head | usage | {"choices": [{"message": message, "finish_reason": reason}]})

    def event(delta, reason=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _chunk(orjson.dumps(head | {"choices": [choice]} | more))

    unsent = [b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"]
    for delta in deltas:
        unsent.append(event(delta))
        if pause and not writer.is_closing():
            writer.write(b"".join(unsent))
            unsent.clear()
            await asyncio.sleep(pause)
    return writer.write(b"".join([*unsent, event({}, reason, **usage), _chunk(b"[DONE]"), b"0\r\n\r\n"]))

"""The house's Bot API, model, search engine and web pages. They count only work that they saw done."""

import asyncio
import itertools
import re
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import orjson

from bench.household.life import BRIEFING, GROUP, Call
from bench.rig.services import Services, Unanswered, _answer

# Real seconds. A child may take long to start on a busy machine.
PATIENCE_SECONDS = 90
_QUESTION = re.compile(r"question(\d+)x")
_ANSWER = re.compile(r"answer(\d+)x")
_NEWS = (Call("web_search", {"query": "news"}, "All about news"),)


def _respond(writer, status, kind, body):
    head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


class HouseServices(Services):
    def __init__(self, clock):
        super().__init__(1)
        self.model_fields = {"input": ["text", "image"], "contextWindow": 200_000}
        self.clock, self.life = clock, None
        self.done, self.faults = Counter(), []
        self.is_model_down = self.is_telegram_down = False
        self.open_polls = 0
        self._errands, self._attached = {}, {}
        self._update_ids = itertools.count(1)

    def expect(self, errand):
        """Returns the errand's text with its number, and a future for its answer."""
        number = next(self._numbers)
        self._errands[number] = errand, asyncio.get_running_loop().create_future()
        return f"{errand.text} question{number}x", self._errands[number][1]

    def send(self, errand):
        (bot,), (text, answered) = self.bots, self.expect(errand)
        sender = {"id": errand.sender, "is_bot": False, "first_name": f"User{errand.sender}"}
        message = self._message(errand.chat, sender, text)
        if errand.chat == GROUP:
            mention = f"@{bot.me['username']}"
            entities = [{"type": "mention", "offset": 0, "length": len(mention)}]
            message |= {"text": f"{mention} {text}", "entities": entities}
        if file := errand.file:
            self._attached[name := str(next(self._numbers))] = file.content
            about = {"file_id": name, "file_unique_id": name, "file_size": len(file.content)}
            message["caption"] = message.pop("text")
            if file.name:
                message["document"] = about | {"file_name": file.name}
            else:
                message["photo"] = [about | {"width": 1280, "height": 960}]
        bot.updates.append({"update_id": next(self._update_ids), "message": message})
        bot.arrived.set()
        return answered

    async def wait(self, *answers):
        await asyncio.wait(answers, timeout=PATIENCE_SECONDS)
        if self.faults:
            raise Unanswered(self.faults[0])
        if lost := [errand for errand, each in self._errands.values() if each in answers]:
            raise Unanswered(f"a message ({lost[0].kind}) got no answer in chat {lost[0].chat}")

    def shown(self, chat, text):
        """A chat shows this text."""
        for number in map(int, _ANSWER.findall(text)):
            if number in self._errands and self._errands[number][0].chat == chat:
                errand, answered = self._errands.pop(number)
                self.done[errand.kind] += 1
                answered.set_result(None)
        for kind, sign in (
            ("reminder sent", "Reminder: Fetch"),
            ("daily reminder sent", "Reminder: Take the tablets"),
            ("briefing sent", "That is the briefing"),
        ):
            self.done[kind] += sign in text

    def _shown(self, bot, chat, text):
        self.shown(chat, text)

    def _message(self, chat, sender, text):
        message = super()._message(chat, sender, text) | {"date": int(self.clock.now())}
        return message | (
            {"chat": {"id": chat, "type": "supergroup", "title": "Home"}} if chat == GROUP else {}
        )

    async def _bot_api(self, path, body):
        if self.is_telegram_down:
            self.done["request to Telegram cut off"] += 1
            raise ConnectionError
        if path.endswith("/getFile"):
            name = orjson.loads(body)["file_id"]
            return {"ok": True, "result": {"file_id": name, "file_unique_id": name, "file_path": name}}
        self.open_polls += (is_poll := path.endswith("/getUpdates"))
        try:
            return await super()._bot_api(path, body)
        finally:
            self.open_polls -= is_poll

    def _send_file(self, path, writer):
        name, line = urlsplit(path).path.rpartition("/")[2], self.life.prose.line
        if name == "search":
            (word,) = parse_qs(urlsplit(path).query)["q"]
            hit = {"title": f"All about {word}", "url": f"https://example.org/{word}"}
            results = [hit | {"content": line(40)} for _ in range(20)]
            _respond(writer, "200 OK", "application/json", orjson.dumps({"results": results}))
        elif path.startswith("/file/page/"):
            menu = "".join(f'<li class="menu"><a href="/{line(1)}">{line(2)}</a></li>' for _ in range(200))
            story = "".join(f"<h2>{line(3)}</h2><p>{line(60)} <b>{line(2)}</b> \u2014</p>" for _ in range(40))
            page = f"<html><head><script>{'var a = [1, 2, 3];' * 10_000}</script></head><body>"
            page += f"<nav><ul>{menu}</ul></nav><main><h1>All about {name}</h1>{story}</main></body></html>"
            _respond(writer, "200 OK", "text/html; charset=utf-8", page.encode())
        else:
            _respond(writer, "200 OK", "application/octet-stream", self._attached.pop(name))

    async def _complete(self, body, writer):
        if self.is_model_down:
            self.done["request to the model refused"] += 1
            return _respond(writer, "503 Service Unavailable", "application/json", b'{"error": "down"}')
        messages = orjson.loads(body)["messages"]
        last = max(index for index, each in enumerate(messages) if each["role"] == "user")
        results = [_text(each) for each in messages[last:] if each["role"] == "tool"]
        calls, answer = self._script(messages[last], is_first=not results)
        if results and calls and (call := calls[len(results) - 1]).expected not in results[-1]:
            self.faults.append(f"`{call.tool}` did not give {call.expected!r}, but: {results[-1][:500]}")
        if len(results) < len(calls):
            call = calls[len(results)]
            function = {"name": call.tool, "arguments": orjson.dumps(call.arguments).decode()}
            asked = {"index": 0, "id": f"call{next(self._numbers)}", "type": "function", "function": function}
            return await _answer(writer, body, [{"tool_calls": [asked]}], "tool_calls")
        pieces = [{"content": answer[start : start + 12]} for start in range(0, len(answer), 12)]
        return await _answer(writer, body, pieces, "stop")

    def _script(self, asked, *, is_first):
        """The model's calls and its answer, for the turn that this message began."""
        text = _text(asked)
        if numbers := [each for each in map(int, _QUESTION.findall(text)) if each in self._errands]:
            errand = self._errands[numbers[-1]][0]
            if errand.file and is_first:
                is_seen = errand.file.expected in text if errand.file.name else "data:image/" in str(asked)
                self.faults += [] if is_seen else [f"the model was not shown a file ({errand.kind}): {text}"]
            return errand.calls, f"{self.life.reply()} answer{numbers[-1]}x"
        if "Heartbeat check" in text:
            self.done["heartbeat"] += 1
            return (), "HEARTBEAT_OK"
        if BRIEFING in text:
            return _NEWS, f"{self.life.reply()}\n\nThat is the briefing."
        # A compaction, or the saving of notes before one.
        return (), self.life.reply()

"""A Telegram Bot API server. Offsets, conflicts and error texts follow tdlib/telegram-bot-api.

with FakeTelegram() as telegram:
    bot = telegram.add_bot("home_bot")         # configure apiRoot=telegram.url, botToken=bot.token
    bot.dm(1001, "hello")
    bot.group(-1001, 1001, "@home_bot hi", topic=7)
    assert bot.wait_for_texts(1001) == ["Hello."]

    bot.edit(message, "Thursday"); bot.react(1001, 2, 1001, "👍"); bot.tap(1001, 2, 1001, "Yes")

    bot.fail("sendMessage", 429, retry_after=45)
    with bot.hold("sendMessage", after_effect=True) as held:
        held.wait()                            # the chat shows it; the sender has not been told

`telegram.stop()` and `telegram.start()` make an outage. As on Telegram, a bot can write only to a
chat that it has heard from, or that `bot.join(chat_id)` has named.
"""

import itertools
import json
import re
import select
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

from tests.fakes.server import FakeServer, UploadedFile
from tests.fakes.telegram_html import visible_text

MB = 1024 * 1024
CONFLICT = "terminated by other getUpdates request; make sure that only one bot instance is running"
WEBHOOK = "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"
# Telegram allows some seventy.
REACTIONS = {"👍", "👎", "❤", "🔥", "🎉", "👀", "🤔"}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def user(user_id, first_name=None, **more):
    return {"id": user_id, "is_bot": False, "first_name": first_name or f"User{user_id}", **more}


class Refusal(Exception):
    def __init__(self, status, description=None, **parameters):
        phrase = HTTPStatus(status).phrase
        if "retry_after" in parameters:
            description = f"retry after {parameters['retry_after']}"
        self.status = status
        self.body = {"ok": False, "error_code": status}
        self.body["description"] = f"{phrase}: {description}" if description else phrase
        if parameters:
            self.body["parameters"] = parameters


@dataclass
class Call:
    method: str
    params: dict
    at: float = field(default_factory=time.monotonic)
    status: int | None = None


@dataclass
class Shown:
    """One of the bot's messages as the chat shows it now. `markup` is the text as it was sent."""

    message_id: int
    text: str
    markup: str
    thread_id: int | None
    reply_to: int | None
    kind: str = "text"
    file: UploadedFile | None = None
    edits: int = 0
    # Each button's data by its label.
    buttons: dict = field(default_factory=dict)
    poll: dict | None = None
    at: float = field(default_factory=time.monotonic)


@dataclass
class Fault:
    refusal: Refusal | None
    times: float


@dataclass
class Hold:
    """Keeps one request waiting until `release()` or the end of the `with` block."""

    after_effect: bool
    when: Callable[[dict], bool]
    call: Call | None = None
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    proceeds: bool = False

    def wait(self, timeout=20):
        assert self.reached.wait(timeout), "the awaited request did not arrive"
        return self.call

    def release(self, *, proceed=True):
        """Without `proceed`, the request goes no further and its connection is dropped."""
        if not self.released.is_set():
            self.proceeds = proceed
            self.released.set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.release(proceed=False)


class Bot:
    """One bot's side of the server. The methods named `api_*` are the Bot API's."""

    def __init__(self, server, bot_id, username, token):
        self.server, self.id, self.username, self.token = server, bot_id, username, token
        self.me = {"id": bot_id, "is_bot": True, "first_name": username.title(), "username": username}
        self.calls = []
        self.pending = deque()  # Updates not yet confirmed.
        self.next_update_id = 500
        self.conflicts = 0  # Polls ended by another while their client still waited.
        self.webhook = None
        self.menu = None
        # What the latest poll asked for, as on Telegram. None until one has, when everything is kept.
        self.allowed_updates = None
        self.admin_of = set()  # Groups whose reactions the bot is told of.
        self.open_taps = set()  # Callback queries that can still be answered.
        self.forbidden = set()  # Kinds of file that the chats' settings do not allow.
        self._reactions_of = {}
        self.reactions = {}  # By (chat id, message id).
        self.migrated = {}  # A group's old id -> its supergroup's.
        self.files = {}
        self.local_paths = {}  # By file id: what a server run with --local answers. It serves no file.
        self._chats, self._topics, self._messages = {}, set(), {}
        self._forums = set()
        self._shown = defaultdict(dict)
        self._message_ids = defaultdict(lambda: itertools.count(1))
        self._faults, self._holds = defaultdict(deque), defaultdict(list)
        self._recent_sends = defaultdict(deque)
        self._poller = None

    # What people do. Each returns the message; further keywords become its fields.

    def dm(self, sender, text=None, *, thread=None, **fields):
        """`sender` is an id or a `user(...)`. `reply_to` is a message id."""
        sender = user(sender) if isinstance(sender, int) else sender
        return self._write(self.join(sender["id"]), sender, text, thread, **fields)

    def group(self, chat_id, sender, text=None, *, topic=None, title="Group", **fields):
        """Giving a topic makes the group a forum; topic 1 is General."""
        sender = user(sender) if isinstance(sender, int) else sender
        chat = self.join(chat_id) | {"title": title} | ({"is_forum": True} if topic else {})
        if topic:
            self._forums.add(chat_id)
        return self._write(chat, sender, text, None if topic == 1 else topic, **fields)

    def post(self, chat_id, text=None, **fields):
        """A channel's post, which has no author."""
        chat = self._chats[chat_id] = {"id": chat_id, "type": "channel", "title": "News"}
        return self._write(chat, None, text, None, **fields)

    def edit(self, message, text=None, **fields):
        if text is not None:
            fields |= {"text": text, "entities": [], **_entities("entities", text)}
        kind = "edited_channel_post" if message["chat"]["type"] == "channel" else "edited_message"
        return self.push(**{kind: message | {"edit_date": int(time.time())} | fields})

    def react(self, chat_id, message_id, sender, *emoji):
        """Set all of a person's reactions to a message. The update names no topic."""
        new = [{"type": "emoji", "emoji": each} if isinstance(each, str) else each for each in emoji]
        old = self._reactions_of.get(key := (chat_id, message_id, sender), [])
        self._reactions_of[key] = new
        if chat_id > 0 or chat_id in self.admin_of:
            change = {"chat": self._described(chat_id), "message_id": message_id, "user": user(sender)}
            change |= {"date": int(time.time()), "old_reaction": old, "new_reaction": new}
            self.push(message_reaction=change)

    def tap(self, chat_id, message_id, sender, label, *, data=None, accessible=True):
        """Returns the callback query's id. A client can send any `data`."""
        message = {"message_id": message_id, "date": 0, "chat": self._described(chat_id)}
        if accessible:
            message = self._messages[chat_id, message_id] | {"chat": message["chat"]}
        data = self._shown[chat_id][message_id].buttons[label] if data is None else data
        self.open_taps.add(tap_id := str(self.next_update_id * 7919))
        query = {"id": tap_id, "from": user(sender), "message": message, "chat_instance": "1", "data": data}
        self.push(callback_query=query)
        return tap_id

    def vote(self, poll, sender, *positions):
        """`poll` is a `Shown.poll`. With no positions, the vote is taken back."""
        if not poll["is_anonymous"]:
            self.push(poll_answer={"poll_id": poll["id"], "user": user(sender), "option_ids": positions})

    def _described(self, chat_id):
        return self._chats[chat_id] | ({"is_forum": True} if chat_id in self._forums else {})

    def join(self, chat_id):
        kind = {"type": "private"} if chat_id > 0 else {"type": "supergroup", "title": "Group"}
        return self._chats.setdefault(chat_id, {"id": chat_id, **kind})

    def upgrade(self, old_id, new_id, admin=1001, *, announce=True):
        """Turn a group into a supergroup. `announce_upgrade` sends its two service messages later."""
        self.migrated[old_id] = new_id
        self.join(old_id)["type"] = "group"
        if announce:
            self.announce_upgrade(old_id, admin)

    def announce_upgrade(self, old_id, admin=1001):
        new_id = self.migrated[old_id]
        self.group(old_id, admin, migrate_to_chat_id=new_id)
        self.group(new_id, admin, migrate_from_chat_id=old_id)

    def upload(self, content, **fields):
        """A file object for a message's `document`, `voice` or `photo` list."""
        file_id = f"file{len(self.files)}"
        self.files[file_id] = content
        return {"file_id": file_id, "file_unique_id": f"u{file_id}", "file_size": len(content), **fields}

    def push(self, **update):
        with self.server.changed:
            if self.allowed_updates is not None and not update.keys() & self.allowed_updates:
                return None
            update = {"update_id": self.next_update_id, **update}
            self.next_update_id += 1
            self.pending.append(update)
            self.server.changed.notify_all()
        return update

    def _write(self, chat, sender, text, thread, reply_to=None, **fields):
        with self.server.changed:
            message = self._new_message(chat, sender)
            if thread:
                self._topics.add((chat["id"], thread))
                created = {"message_id": thread, "date": 1, "chat": chat, "from": self.me}
                created["forum_topic_created"] = {"name": f"Topic {thread}", "icon_color": 7322096}
                message |= {"message_thread_id": thread, "is_topic_message": True}
                message["reply_to_message"] = created
            if reply_to:
                replied = self._messages[chat["id"], reply_to]
                message["reply_to_message"] = {k: v for k, v in replied.items() if k != "reply_to_message"}
                if chat["type"] == "supergroup":
                    message.setdefault("message_thread_id", reply_to)
            if text is not None:
                message |= {"text": text, **_entities("entities", text)}
            message |= _entities("caption_entities", fields.get("caption", "")) | fields
            self.push(**{"message" if sender else "channel_post": message})
        return message

    def _new_message(self, chat, sender):
        number = next(self._message_ids[chat["id"]])
        message = {"message_id": number, "date": int(time.time()), "chat": chat}
        message |= {"sender_chat": chat} if chat["type"] == "channel" else {"from": sender}
        self._messages[chat["id"], number] = message
        return message

    # What tests look at

    def shown(self, chat_id):
        with self.server.changed:
            return list(self._shown[int(chat_id)].values())

    def texts(self, chat_id):
        return [message.text for message in self.shown(chat_id)]

    def wait_for_texts(self, chat_id, count=1, timeout=20):
        self.server.wait_for(lambda: len(self._shown[int(chat_id)]) >= count, timeout)
        return self.texts(chat_id)

    def calls_to(self, method):
        return [call for call in self.calls if call.method == method]

    def wait_for_poll(self, timeout=20):
        """Until a live client waits in a long poll, having confirmed every update."""
        self.server.wait_for(lambda: self._poller and _is_live(self._poller) and not self.pending, timeout)

    # What goes wrong

    def fail(self, method, status=500, description=None, *, times=1, **parameters):
        """Refuse the next calls; `times` may be `math.inf`. A status of None drops the connection."""
        if status == 409:
            description = description or CONFLICT
        self._faults[method].append(Fault(status and Refusal(status, description, **parameters), times))

    def mend(self):
        self._faults.clear()

    def hold(self, method, *, after_effect=False, when=lambda params: True):
        """Hold the next call whose parameters satisfy `when`, before or after it takes effect."""
        self._holds[method].append(hold := Hold(after_effect, when))
        return hold

    # The Bot API

    def serve(self, request, method, params):
        call = Call(method, params)
        self.calls.append(call)
        self._pause(request, call, after_effect=False)
        try:
            with self.server.changed:
                if faults := self._faults[method]:
                    faults[0].times -= 1
                    fault = faults[0] if faults[0].times > 0 else faults.popleft()
                    raise fault.refusal or ConnectionAbortedError
                if not (api := getattr(self, f"api_{method}", None)):
                    raise Refusal(404)
                result = api(params, request) if method == "getUpdates" else api(params)
        except Refusal as refusal:
            call.status = refusal.status
            raise
        call.status = 200
        self._pause(request, call, after_effect=True)
        return result

    def _pause(self, request, call, after_effect):
        with self.server.changed:
            holds = self._holds[call.method]
            due = (h for h in holds if h.after_effect == after_effect and not h.released.is_set())
            if not (hold := next((h for h in due if h.when(call.params)), None)):
                return
            holds.remove(hold)
        hold.call = call
        hold.reached.set()
        hold.released.wait(120)
        if not hold.proceeds:
            request.drop()

    def api_getMe(self, params):
        return self.me

    def api_getUpdates(self, params, request):
        if self.webhook:
            raise Refusal(409, WEBHOOK)
        self.allowed_updates = params.get("allowed_updates", self.allowed_updates)
        while self.pending and self.pending[0]["update_id"] < params.get("offset", 0):
            self.pending.popleft()
        if not self.pending and params.get("timeout"):
            self.conflicts += bool(self._poller and _is_live(self._poller))
            self._poller = request
            self.server.changed.notify_all()
            self.server.changed.wait_for(
                lambda: self.pending or self._poller is not request or not self.server.is_up,
                min(params["timeout"], self.server.longest_poll),
            )
            if self._poller is not request:
                raise Refusal(409, CONFLICT)
            self._poller = None
            if not _is_live(request):
                request.drop()
            # Whatever lies below the offset counts as confirmed, however new it is.
            while self.pending and self.pending[0]["update_id"] < params.get("offset", 0):
                self.pending.popleft()
        return list(itertools.islice(self.pending, min(params.get("limit", 100), 100)))

    def api_deleteWebhook(self, params):
        self.webhook = None
        if params.get("drop_pending_updates"):
            self.pending.clear()
        return True

    def api_setMyCommands(self, params):
        if len(params["commands"]) > 100:
            raise Refusal(400, "BOT_COMMANDS_TOO_MUCH")
        for entry in params["commands"]:
            if not re.fullmatch("[a-z0-9_]{1,32}", entry["command"]):
                raise Refusal(400, "BOT_COMMAND_INVALID")
            if not 1 <= len(entry["description"]) <= 256:
                raise Refusal(400, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.menu = [(entry["command"], entry["description"]) for entry in params["commands"]]
        return True

    def api_deleteMyCommands(self, params):
        self.menu = []
        return True

    def api_sendMessage(self, params):
        return self._show(params, _text(params), params["text"])

    def api_sendPhoto(self, params):
        if not params["photo"].content.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF")):
            raise Refusal(400, "IMAGE_PROCESS_FAILED")
        return self._show_file(params, "photo", 10 * MB)

    def api_sendVoice(self, params):
        return self._show_file(params, "voice", 50 * MB)

    def api_sendVideo(self, params):
        return self._show_file(params, "video", 50 * MB)

    def api_sendAnimation(self, params):
        return self._show_file(params, "animation", 50 * MB)

    def api_sendAudio(self, params):
        return self._show_file(params, "audio", 50 * MB)

    def api_sendPoll(self, params):
        poll = {"id": str(5_000_000 + len(self.calls)), "is_anonymous": True}
        poll |= {"allows_multiple_answers": False} | params
        if not 1 <= len(poll["question"]) <= 300:
            raise Refusal(400, "poll question length must not exceed 300")
        if not 1 <= len(poll["options"]) <= 12:
            raise Refusal(400, "poll can't have more than 12 options")
        if not all(1 <= len(option["text"]) <= 100 for option in poll["options"]):
            raise Refusal(400, "poll options length must not exceed 100")
        if self._chat(params)["type"] == "channel" and not poll["is_anonymous"]:
            raise Refusal(400, "non-anonymous polls can't be sent to channel chats")
        message = self._show(params, poll["question"], "", kind="poll", poll=poll)
        del message["text"]
        message["poll"] = {name: poll[name] for name in ("id", "question", "options")}
        return message

    def api_answerCallbackQuery(self, params):
        if params["callback_query_id"] not in self.open_taps:
            raise Refusal(400, "query is too old and response timeout expired or query ID is invalid")
        self.open_taps.remove(params["callback_query_id"])
        return True

    def api_getChat(self, params):
        return self._described(self._chat(params)["id"])

    def api_sendDocument(self, params):
        return self._show_file(params, "document", 50 * MB)

    def api_editMessageText(self, params):
        shown, text = self._own_message(params, "edit"), _text(params)
        buttons = _buttons(params)
        if (shown.markup.strip(), shown.buttons) == (params["text"].strip(), buttons):
            raise Refusal(400, "message is not modified: specified new message content is the same")
        self._check_rate(int(params["chat_id"]))
        shown.text, shown.markup, shown.edits = text, params["text"], shown.edits + 1
        shown.buttons = buttons
        message = self._messages[int(params["chat_id"]), shown.message_id]
        message["text"] = text
        return message

    def api_editMessageReplyMarkup(self, params):
        shown, buttons = self._own_message(params, "edit"), _buttons(params)
        if shown.buttons == buttons:
            raise Refusal(400, "message is not modified: specified new message content is the same")
        shown.buttons = buttons
        return self._messages[int(params["chat_id"]), shown.message_id]

    def api_deleteMessage(self, params):
        del self._shown[int(params["chat_id"])][self._own_message(params, "delete").message_id]
        return True

    def api_sendChatAction(self, params):
        self._chat(params)
        return True

    def api_getChatMemberCount(self, params):
        self._chat(params)
        return 3

    def api_setMessageReaction(self, params):
        key = (self._chat(params)["id"], params["message_id"])
        if key not in self._messages:
            raise Refusal(400, "message to react not found")
        emoji = [reaction["emoji"] for reaction in params.get("reaction", [])]
        if len(emoji) > 1 or set(emoji) - REACTIONS:
            raise Refusal(400, "REACTION_INVALID")
        self.reactions[key] = emoji
        return True

    def api_getFile(self, params):
        if (file_id := params["file_id"]) not in self.files:
            raise Refusal(400, "invalid file_id")
        if file_id in self.local_paths:
            return {"file_id": file_id, "file_unique_id": "u", "file_path": str(self.local_paths[file_id])}
        if (size := len(self.files[file_id])) > 20 * MB:
            raise Refusal(400, "file is too big")
        return {"file_id": file_id, "file_unique_id": "u", "file_size": size, "file_path": f"files/{file_id}"}

    def _chat(self, params):
        chat_id = int(text) if re.fullmatch(r"-?[0-9]{1,19}", text := str(params["chat_id"])) else None
        if new_id := self.migrated.get(chat_id):
            raise Refusal(400, "group chat was upgraded to a supergroup chat", migrate_to_chat_id=new_id)
        if chat_id not in self._chats:
            raise Refusal(400, "chat not found")
        return self._chats[chat_id]

    def _own_message(self, params, verb):
        if not (shown := self._shown[self._chat(params)["id"]].get(params["message_id"])):
            raise Refusal(400, f"message to {verb} not found")
        return shown

    def _show_file(self, params, kind, max_bytes):
        if kind in self.forbidden:
            raise Refusal(400, f"not enough rights to send {kind}s to the chat")
        if not (size := len(params[kind].content)):
            raise Refusal(400, "file must be non-empty")
        if size > max_bytes:
            raise Refusal(413 if size > 50 * MB else 400, f"file of size {size} bytes is too big")
        return self._show(params, "", "", kind=kind, file=params[kind])

    def _show(self, params, text, markup, **more):
        chat = self._chat(params)
        thread = int(params.get("message_thread_id", 0)) or None
        if thread and (chat["id"], thread) not in self._topics:
            raise Refusal(400, "message thread not found")
        reply = params.get("reply_parameters", {})
        reply = json.loads(reply) if isinstance(reply, str) else reply
        reply_to = reply.get("message_id")
        if reply and (chat["id"], reply_to) not in self._messages:
            if not reply.get("allow_sending_without_reply"):
                raise Refusal(400, "message to be replied not found")
            reply_to = None
        more["buttons"] = _buttons(params)
        self._check_rate(chat["id"])
        message = self._new_message(chat, self.me)
        if thread:
            message |= {"message_thread_id": thread, "is_topic_message": True}
        message["text"] = text
        number = message["message_id"]
        self._shown[chat["id"]][number] = Shown(number, text, markup, thread, reply_to, **more)
        return message

    def _check_rate(self, chat_id):
        if not self.server.flood_limits:
            return
        now = time.monotonic()
        # 30 a second in all, 20 a minute in a group, and one a second in a chat, with short bursts.
        rules = [(None, 30, 1), (chat_id, 20, 60) if chat_id < 0 else (chat_id, 5, 5)]
        for key, count, seconds in rules:
            recent = self._recent_sends[key]
            while recent and recent[0] <= now - seconds:
                recent.popleft()
            if len(recent) >= count:
                raise Refusal(429, retry_after=int(recent[0] + seconds - now) + 1)
        for key, _, _ in rules:
            self._recent_sends[key].append(now)


def _entities(name, text):
    found = [
        {
            "type": "bot_command" if match[0][0] == "/" else "mention",
            "offset": units(text[: match.start()]),
            "length": units(match[0]),
        }
        for match in re.finditer(r"(?<![\w/])(/\w+(@\w+)?|@\w{5,32})(?![\w/])", text, re.ASCII)
    ]
    return {name: found} if found else {}


def _buttons(params):
    markup = params.get("reply_markup", {})
    rows = (json.loads(markup) if isinstance(markup, str) else markup).get("inline_keyboard", [])
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
        raise Refusal(400, "BUTTON_DATA_INVALID")
    return buttons


def _text(params):
    text = params["text"]
    if len(text.encode()) > 32 * 1024:
        raise Refusal(400, "text is too long")
    if params.get("parse_mode") == "HTML":
        try:
            text = visible_text(text)
        except ValueError as error:
            raise Refusal(400, f"can't parse entities: {error}") from None
    if not (text := text.strip()):
        raise Refusal(400, "message text is empty")
    if units(text) > 4096:
        raise Refusal(400, "message is too long")
    return text


def _is_live(request):
    """A client that waits for its answer sends nothing, so a readable socket has been closed."""
    connection = request._handler.connection
    return connection.fileno() >= 0 and not select.select([connection], [], [], 0)[0]


class FakeTelegram(FakeServer):
    """`flood_limits` enforces Telegram's sending rates, which would hide the gateway's own speed."""

    def __init__(self, *, flood_limits=False, longest_poll=50):
        super().__init__()
        self.flood_limits, self.longest_poll = flood_limits, longest_poll
        self.bots = {}

    def add_bot(self, username="home_bot", token=None):
        token = token or f"{7001 + len(self.bots)}:secret-of-{username}"
        self.bots[token] = Bot(self, int(token.partition(":")[0]), username, token)
        return self.bots[token]

    def handle(self, request):
        try:
            if not (path := re.fullmatch(r"(/file)?/bot([^/]+)/(?:files/)?(\w+)", request.path)):
                raise Refusal(404)
            if not (bot := self.bots.get(path[2])):
                raise Refusal(401)
            if path[1]:
                if path[3] not in bot.files:
                    raise Refusal(404)
                return request.reply(200, bot.files[path[3]])
            is_json = request.headers.get("content-type", "").startswith("application/json")
            result = bot.serve(request, path[3], request.json() if is_json else request.form())
        except Refusal as refusal:
            return request.reply_json(refusal.body, refusal.status)
        request.reply_json({"ok": True, "result": result})

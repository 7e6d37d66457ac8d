"""Slack's Web API, Socket Mode and file host, with the scopes and limits that docs.slack.dev gives.

with FakeSlack() as slack:
    app = slack.add_app()                      # configure **app.login
    app.wait_for_socket()
    dm = app.dm("U0ALICE01", "hello")
    app.write("C0GENERAL", "U0ALICE01", f"<@{app.user_id}> hi")
    assert app.wait_for_texts(dm["channel"]) == ["Hello."]

Each app has a workspace of its own. An event with no socket to go to, or not acknowledged, is sent
again by `app.retry()`, which stands for Slack's timer.
"""

import itertools
import json
import math
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from tests.fakes.server import FakeServer, UploadedFile
from tests.fakes.websocket import WebSocketPeer, is_upgrade

# Each method's scope, and its calls a minute. A scope that starts with a colon depends on the chat's kind.
METHODS = {
    "auth.test": (None, math.inf),
    "apps.connections.open": (None, 50),
    "chat.postMessage": ("chat:write", 300),
    "chat.update": ("chat:write", 50),
    "chat.delete": ("chat:write", 50),
    "reactions.add": ("reactions:write", 50),
    "reactions.remove": ("reactions:write", 20),
    "users.info": ("users:read", 100),
    "users.conversations": ("im:read", 50),
    "conversations.open": ("im:write", 50),
    "conversations.info": (":read", 50),
    "conversations.history": (":history", 50),
    "conversations.replies": (":history", 50),
    "files.info": ("files:read", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.completeUploadExternal": ("files:write", 100),
}
FORM_ONLY = {"users.info", "conversations.info", "conversations.replies", "files.info"}
KINDS = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
SCOPES = frozenset(
    {scope for scope, _ in METHODS.values() if scope and scope[0] != ":"}
    | {f"{kind}:{access}" for kind in KINDS.values() for access in ("read", "history")}
    | {"commands", "reactions:read"}
)
# Slack knows some two thousand.
EMOJI = {"eyes", "+1", "+1::skin-tone-4", "heart", "white_check_mark", "hourglass_flowing_sand", "lobster"}
MAX_SOCKETS = 10


class Refusal(Exception):
    def __init__(self, error, status=200, retry_after=None, **more):
        self.body, self.status = {"ok": False, "error": error, **more}, status
        self.headers = {"Retry-After": retry_after} if retry_after else {}


@dataclass
class Shown:
    """One of the bot's messages as the chat shows it now. `markup` is the text as it was sent."""

    ts: str
    markup: str
    thread_ts: str | None
    pings: bool = False
    file: UploadedFile | None = None
    # The action id of each button, by its label.
    buttons: dict = field(default_factory=dict)

    @property
    def text(self):
        text = re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", self.markup)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


@dataclass
class Chat:
    id: str
    kind: str
    name: str | None = None
    is_member: bool = True
    messages: dict = field(default_factory=dict)
    shown: dict = field(default_factory=dict)


class App:
    """One app's side of the server. The methods named `api_*` are the Web API's."""

    def __init__(self, server, number):
        self.server = server
        self.team_id, self.user_id, self.bot_id = (f"{kind}0BOT{number:04}" for kind in "TUB")
        self.bot_token, self.app_token = f"xoxb-{number}-bot-secret", f"xapp-1-{number}-app-secret"
        self.scopes = set(SCOPES)
        self.people = {self.user_id: "Assistant", "U0ALICE01": "Alice", "U0BOB0001": "Bob"}
        self.chats = {"C0GENERAL": Chat("C0GENERAL", "channel", "general")}
        self.calls = []  # (method, parameters)
        self.sockets = []
        self.unacknowledged = {}  # By envelope id.
        self.acknowledgements = []
        self.reactions = defaultdict(list)  # By timestamp.
        self.files, self.contents = {}, {}
        self.greets = True
        self.is_interactive = True
        self._faults, self._recent = defaultdict(deque), defaultdict(deque)
        self._numbers = itertools.count(1)
        self._last_ts = 0

    @property
    def login(self):
        return {"apiRoot": f"{self.server.url}/api", "botToken": self.bot_token, "appToken": self.app_token}

    # What people do

    def add_chat(self, chat_id, kind="channel", name=None, **more):
        """`kind` is an event's `channel_type`: "group" is a private channel."""
        return self.chats.setdefault(chat_id, Chat(chat_id, kind, name, **more))

    def dm(self, user, text="", **fields):
        return self.write(self.add_chat(f"D{user[1:]}", "im").id, user, text, **fields)

    def write(self, chat_id, user, text="", *, mention_first=False, **fields):
        """`text` is mrkdwn. Returns the `message` event; a mention in a channel adds an `app_mention`."""
        with self.server.changed:
            chat = self.chats[chat_id]
            message = {"type": "message", "user": user, "text": text, "ts": self._new_ts(), **fields}
            if "files" in fields:
                message["subtype"] = "file_share"
            if first := chat.messages.get(fields.get("thread_ts")):
                first["thread_ts"], message["parent_user_id"] = first["ts"], first["user"]
                first["latest_reply"] = message["ts"]
            chat.messages[message["ts"]] = message
            event = message | {"channel": chat_id, "channel_type": chat.kind, "event_ts": message["ts"]}
            events = [event]
            if f"<@{self.user_id}>" in text and chat.kind != "im":
                events.insert(not mention_first, message | {"type": "app_mention", "channel": chat_id})
            for each in events:
                self.push_event(each)
        return event

    def edit(self, chat_id, ts, text):
        user = self.chats[chat_id].messages[ts]["user"]
        message = self._change(chat_id, ts, text=text, edited={"user": user, "ts": self._new_ts()})
        if f"<@{self.user_id}>" in text:
            self.push_event(message | {"type": "app_mention", "channel": chat_id})

    def unfurl(self, chat_id, ts):
        self._change(chat_id, ts, attachments=[{"title": "A page", "text": "Its summary"}])

    def _change(self, chat_id, ts, **fields):
        with self.server.changed:
            chat, now = self.chats[chat_id], self._new_ts()
            before = dict(chat.messages[ts])
            after = chat.messages[ts] = before | fields
            event = {
                "type": "message",
                "subtype": "message_changed",
                "hidden": True,
                "ts": now,
                "event_ts": now,
            }
            where = {"channel": chat_id, "channel_type": chat.kind}
            self.push_event(event | where | {"message": after, "previous_message": before})
        return after

    def react(self, chat_id, user, ts, name, *, remove=False):
        if "reactions:read" in self.scopes:
            event = {"type": "reaction_removed" if remove else "reaction_added", "event_ts": self._new_ts()}
            item = {"type": "message", "channel": chat_id, "ts": ts}
            author = self.chats[chat_id].messages[ts]["user"]
            self.push_event(event | {"user": user, "reaction": name, "item": item, "item_user": author})

    def tap(self, chat_id, user, ts, label):
        """Slack never sends a tap again."""
        chat = self.chats[chat_id]
        action = {"type": "button", "action_id": chat.shown[ts].buttons[label], "action_ts": self._new_ts()}
        payload = {"type": "block_actions", "actions": [action], "message": chat.messages[ts]}
        where = {"team": {"id": self.team_id}, "channel": {"id": chat_id}, "user": {"id": user}}
        container = {"type": "message", "message_ts": ts, "channel_id": chat_id}
        if self.is_interactive:
            self.push("interactive", payload | where | {"container": container})

    def upload(self, file, **fields):
        """A file object for a message's `files`."""
        file_id = f"F0FILE{next(self._numbers):03}"
        self.contents[file_id] = file.content
        url = f"{self.server.url}/files-pri/{self.team_id}-{file_id}"
        described = {"name": file.file_name, "mimetype": file.mime_type, "size": len(file.content)}
        self.files[file_id] = {"id": file_id, "url_private": url, **described, **fields}
        return self.files[file_id]

    def slash(self, chat_id, user, command, text=""):
        payload = {"command": command, "text": text, "channel_id": chat_id, "user_id": user}
        trigger = {"team_id": self.team_id, "trigger_id": f"1.{next(self._numbers)}.abc"}
        self.push("slash_commands", payload | trigger, accepts_response_payload=True)

    # Socket Mode

    def push_event(self, event, **fields):
        callback = {"type": "event_callback", "team_id": self.team_id, "event_id": f"Ev{next(self._numbers)}"}
        self.push("events_api", callback | {"event": event} | fields, retry_attempt=0, retry_reason="")

    def push(self, kind, payload, **fields):
        with self.server.changed:
            envelope = {"accepts_response_payload": False, **fields, "type": kind, "payload": payload}
            envelope["envelope_id"] = f"envelope-{next(self._numbers)}"
            self.unacknowledged[envelope["envelope_id"]] = envelope
            if self.open_sockets:
                self.open_sockets[0].send_json(envelope)

    def retry(self):
        with self.server.changed:
            due, self.unacknowledged = self.unacknowledged.values(), {}
            for envelope in due:
                if (attempt := envelope.get("retry_attempt", 3)) < 3:
                    self.push(
                        "events_api", envelope["payload"], retry_attempt=attempt + 1, retry_reason="timeout"
                    )

    def disconnect(self, reason):
        """Give notice on the oldest socket, and return it, still open."""
        (socket := self.open_sockets[0]).send_json({"type": "disconnect", "reason": reason})
        return socket

    @property
    def open_sockets(self):
        return [socket for socket in self.sockets if socket.is_open]

    def wait_for_socket(self):
        return self.server.wait_for(lambda: self.open_sockets)[-1]

    def serve_socket(self, request):
        with self.server.changed:
            socket = WebSocketPeer(request)
            if len(self.open_sockets) >= MAX_SOCKETS:
                socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
                return socket.close()
            self.sockets.append(socket)
            if self.greets:
                socket.send_json({"type": "hello", "num_connections": len(self.open_sockets)})
            self.server.changed.notify_all()
        for text in socket:
            with self.server.changed:
                self.acknowledgements.append(answer := json.loads(text))
                self.unacknowledged.pop(answer["envelope_id"], None)
                self.server.changed.notify_all()

    # What tests look at

    def shown(self, chat_id):
        with self.server.changed:
            return list(self.chats[chat_id].shown.values())

    def wait_for_texts(self, chat_id, count=1):
        self.server.wait_for(lambda: len(self.shown(chat_id)) >= count)
        return [message.text for message in self.shown(chat_id)]

    def calls_to(self, method):
        return [params for name, params in self.calls if name == method]

    def fail(self, method, error="internal_error", *, times=1, **how):
        """Refuse the next calls. `how` may give a `status` and `retry_after`."""
        self._faults[method].extend([Refusal(error, **how)] * times)

    # The Web API

    def serve(self, method, token, params):
        self.calls.append((method, params))
        if (token == self.app_token) != (method == "apps.connections.open"):
            raise Refusal("not_allowed_token_type")
        if self._faults[method]:
            raise self._faults[method].popleft()
        scope, per_minute = METHODS[method]
        self._check_rate(method, per_minute, 60)
        if scope and scope[0] == ":":
            scope = KINDS[self._chat(params, joined=False).kind] + scope
        if scope and scope not in self.scopes:
            raise Refusal("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))
        return getattr(self, "api_" + method.replace(".", "_"))(params) or {}

    def api_auth_test(self, params):
        return {"user_id": self.user_id, "team_id": self.team_id, "bot_id": self.bot_id, "user": "assistant"}

    def api_apps_connections_open(self, params):
        self.server.tickets[ticket := f"ticket-{self.team_id}-{next(self._numbers)}"] = self
        return {"url": f"ws://127.0.0.1:{self.server.port}/link/?ticket={ticket}"}

    def api_chat_postMessage(self, params):
        named = (chat for chat in self.chats.values() if f"#{chat.name}" == params["channel"])
        chat = next(named, None) or self._chat(params)
        if not params.get("text"):
            raise Refusal("no_text")
        # One a second in a chat, with short bursts.
        self._check_rate(chat.id, 5, 5)
        text = params["text"][:40_000]
        shown = self._show(chat, text, params, pings=_pings(params, "none"), buttons=_buttons(params))
        return {"channel": chat.id, "ts": shown.ts, "message": chat.messages[shown.ts]}

    def api_chat_update(self, params):
        chat, shown = self._own_message(params)
        if len(params["text"]) > 4000:
            raise Refusal("msg_too_long")
        shown.buttons, shown.pings = _buttons(params), _pings(params, "client")
        shown.markup = params["text"]
        self.edit(chat.id, shown.ts, shown.markup)
        return {"channel": chat.id, "ts": shown.ts}

    def api_chat_delete(self, params):
        chat, shown = self._own_message(params)
        del chat.shown[shown.ts], chat.messages[shown.ts]

    def api_reactions_add(self, params):
        if params["name"] in (names := self._reactions(params)):
            raise Refusal("already_reacted")
        names.append(params["name"])
        self.react(params["channel"], self.user_id, params["timestamp"], params["name"])

    def api_reactions_remove(self, params):
        if params["name"] not in (names := self._reactions(params)):
            raise Refusal("no_reaction")
        names.remove(params["name"])

    def api_users_info(self, params):
        if not (name := self.people.get(params["user"])):
            raise Refusal("user_not_found")
        profile = {"display_name": "", "real_name": name}
        return {"user": {"id": params["user"], "name": name.lower(), "profile": profile}}

    def api_conversations_open(self, params):
        if params["users"] not in self.people:
            raise Refusal("user_not_found")
        return {"channel": {"id": self.add_chat(f"D{params['users'][1:]}", "im").id}}

    def api_conversations_info(self, params):
        chat = self._chat(params, joined=False)
        if chat.kind == "im":
            return {"channel": {"id": chat.id, "is_im": True, "user": f"U{chat.id[1:]}"}}
        kinds = {"is_im": False, "is_mpim": chat.kind == "mpim", "is_private": chat.kind != "channel"}
        return {"channel": {"id": chat.id, "name": chat.name, "is_member": chat.is_member, **kinds}}

    def api_users_conversations(self, params):
        names = {"channel": "public_channel", "group": "private_channel"}
        kinds, limit = params.get("types", "public_channel").split(","), int(params.get("limit", 100))
        chats = [
            self.api_conversations_info({"channel": chat.id})["channel"]
            for chat in list(self.chats.values())
            if chat.is_member and names.get(chat.kind, chat.kind) in kinds
        ]
        return {
            "channels": chats[:limit],
            "response_metadata": {"next_cursor": "more" * (len(chats) > limit)},
        }

    def api_conversations_history(self, params):
        oldest, latest = params.get("oldest", "0"), params.get("latest", "9")
        found = [
            message
            for ts, message in sorted(self._chat(params).messages.items(), reverse=True)
            if oldest < ts < latest and message.get("thread_ts", ts) == ts
        ]
        return _page(found, params)

    def api_conversations_replies(self, params):
        messages, ts = self._chat(params).messages, params["ts"]
        if ts not in messages:
            raise Refusal("thread_not_found")
        ends = params.get("oldest", "0"), params.get("latest", "9")
        replies = [
            each
            for each in messages.values()
            if each.get("thread_ts") == ts < each["ts"]
            and (ends[0] < each["ts"] < ends[1] or (params.get("inclusive") and each["ts"] in ends))
        ]
        start = int(params.get("cursor", 0))
        page = _page([messages[ts], *replies[start:]], params)
        following = str(start + len(page["messages"]) - 1) if page["has_more"] else ""
        return page | {"response_metadata": {"next_cursor": following}}

    def api_files_info(self, params):
        if params["file"] not in self.files:
            raise Refusal("file_not_found")
        return {"file": self.files[params["file"]]}

    def api_files_getUploadURLExternal(self, params):
        if not (params.get("filename") and int(params.get("length", 0))):
            raise Refusal("invalid_arguments")
        file_id = f"F0SENT{next(self._numbers):03}"
        self.files[file_id] = {"id": file_id, "name": params["filename"], "size": int(params["length"])}
        return {"file_id": file_id, "upload_url": f"{self.server.url}/upload/v1/{self.team_id}-{file_id}"}

    def api_files_completeUploadExternal(self, params):
        chat, files = self._chat(params, "channel_id"), json.loads(params["files"])
        for entry in files:
            if (content := self.contents.pop(entry["id"], None)) is None:
                raise Refusal("file_not_found")
            self._show(chat, "", params, file=UploadedFile(self.files[entry["id"]]["name"], "", content))
        return {"files": files}

    def _chat(self, params, key="channel", joined=True):
        chat = self.chats.get(params.get(key))
        if not chat or (not chat.is_member and chat.kind != "channel"):
            raise Refusal("channel_not_found")
        if joined and not chat.is_member:
            raise Refusal("not_in_channel")
        return chat

    def _own_message(self, params):
        if params["ts"] not in (chat := self._chat(params)).shown:
            raise Refusal("message_not_found")
        return chat, chat.shown[params["ts"]]

    def _reactions(self, params):
        if params["timestamp"] not in self._chat(params).messages:
            raise Refusal("message_not_found")
        if params["name"] not in EMOJI:
            raise Refusal("invalid_name")
        return self.reactions[params["timestamp"]]

    def _show(self, chat, text, params, **more):
        """Slack tells an app of its own messages too."""
        thread = {"thread_ts": params["thread_ts"]} if params.get("thread_ts") else {}
        if thread and not re.fullmatch(r"\d+\.\d{6}", thread["thread_ts"]):
            raise Refusal("invalid_thread_ts")
        ts = self.write(chat.id, self.user_id, text, bot_id=self.bot_id, **thread)["ts"]
        chat.shown[ts] = Shown(ts, text, thread.get("thread_ts"), **more)
        return chat.shown[ts]

    def _new_ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_ts, 10**6))

    def _check_rate(self, key, count, seconds):
        if not self.server.rate_limits:
            return
        recent, now = self._recent[key], time.monotonic()
        while recent and recent[0] <= now - seconds:
            recent.popleft()
        if len(recent) >= count:
            raise Refusal("ratelimited", 429, math.ceil(recent[0] + seconds - now))
        recent.append(now)


def _page(messages, params):
    limit = min(int(params.get("limit", 100)), 999)
    return {"messages": messages[:limit], "has_more": len(messages) > limit}


def _blocks(params, kind):
    blocks = params.get("blocks") or []
    return [
        each for each in (json.loads(blocks) if isinstance(blocks, str) else blocks) if each["type"] == kind
    ]


def _buttons(params):
    buttons = [each for block in _blocks(params, "actions") for each in block["elements"]]
    if not (
        all(1 <= len(block["text"]["text"]) <= 3000 for block in _blocks(params, "section"))
        and all(
            each["text"]["type"] == "plain_text" and 1 <= len(each["text"]["text"]) <= 75 for each in buttons
        )
        and len({each["action_id"] for each in buttons}) == len(buttons) <= 25
    ):
        raise Refusal("invalid_blocks")
    return {each["text"]["text"]: each["action_id"] for each in buttons}


def _pings(params, usual_parse):
    finds_names = (
        params.get("parse", usual_parse) != "none"
        or params.get("link_names") in (True, "true", "1")
        or not all(block["text"].get("verbatim") for block in _blocks(params, "section"))
    )
    return bool(re.search(r"<[@!]" + (r"|(?<!\w)@\w" if finds_names else ""), params["text"]))


class FakeSlack(FakeServer):
    """`rate_limits` enforces Slack's rates, which would hide the gateway's own speed."""

    def __init__(self, *, rate_limits=False):
        super().__init__()
        self.rate_limits = rate_limits
        self.apps, self.tickets = [], {}

    def add_app(self):
        self.apps.append(App(self, len(self.apps) + 1))
        return self.apps[-1]

    def handle(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if is_upgrade(request):
            app = self.tickets.pop(request.query.get("ticket"), None)
            return app.serve_socket(request) if app else request.reply(401)
        if file := re.fullmatch(r"/(files-pri|upload/v1)/(\w+)-(\w+)", request.path):
            app = next(app for app in self.apps if app.team_id == file[2])
            if file[1] == "upload/v1":
                assert len(request.body) == app.files[file[3]]["size"]
                app.contents[file[3]] = request.body
                return request.reply(200, b"OK - %d" % len(request.body))
            if token != app.bot_token or "files:read" not in app.scopes:
                return request.reply(302, headers={"Location": f"{self.url}/signin"})
            return request.reply(200, app.contents[file[3]])
        try:
            answer = self._call(request, request.path.removeprefix("/api/"), token)
        except Refusal as refusal:
            return request.reply_json(refusal.body, refusal.status, refusal.headers)
        request.reply(200, answer.encode(), {"Content-Type": "application/json"})

    def _call(self, request, method, token):
        if method not in METHODS:
            raise Refusal("unknown_method")
        if not (app := next((app for app in self.apps if token in (app.bot_token, app.app_token)), None)):
            raise Refusal("invalid_auth" if token else "not_authed")
        is_json = request.headers.get("content-type", "").startswith("application/json")
        if is_json and method in FORM_ONLY:
            raise Refusal("invalid_arguments")
        with self.changed:
            params = request.query | (request.json() if is_json else request.form())
            return json.dumps({"ok": True, **app.serve(method, token, params)})

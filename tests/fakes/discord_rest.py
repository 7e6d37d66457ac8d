"""The fake Discord's REST API and file server, with their rate limits and size limits."""

import base64
import json
import math
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from tests.fakes.server import UploadedFile

MAX_FILE_BYTES = 20 * 1024 * 1024
_ROUTES = []


class Refusal(Exception):
    def __init__(self, status, code, message, **fields):
        self.status, self.body = status, {"message": message, "code": code, **fields}


def serve(server, request):
    headers = {}
    with server.changed:
        if request.path.startswith("/attachments/"):
            return _serve_file(server, request)
        try:
            status, answer = 200, _answer(server, request, headers)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
    if status == 429:
        headers |= {"Retry-After": math.ceil(answer["retry_after"]), "Via": "1.1 google"}
    if answer is None:
        return request.reply(204, headers=headers)
    return request.reply_json(answer, status, headers)


def _serve_file(server, request):
    server.file_requests.append(request)
    file = server.files.get(request.path.split("/")[2])
    if not file or int(request.query.get("ex", "0"), 16) < time.time():
        return request.reply(404, b"This content is no longer available.")
    return request.reply(200, file.content, {"Content-Type": file.mime_type})


def _answer(server, request, headers):
    if not re.match(r"DiscordBot \(.+\)", request.headers.get("user-agent", "")):
        raise Refusal(403, 40333, "internal network error")
    path = request.path.removeprefix("/api/v10")
    if found := re.fullmatch(r"/interactions/(\d+)/(\w+)/callback", path):
        return _answer_interaction(server, request, *found.groups())
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme != "Bot" or not (bot := server.bots.get(token)):
        raise Refusal(401, 0, "401: Unauthorized")
    request.at = time.monotonic()
    bot.calls.append(request)
    for method, pattern, act in _ROUTES:
        if method == request.method and (found := re.fullmatch(pattern, path)):
            _spend(bot, act.__name__, found.groups()[:1], headers)
            hangs_up = _scripted_failure(bot, request)
            answer = act(bot, request, *found.groups())
            return request.drop() if hangs_up else answer
    raise Refusal(404, 0, "404: Not Found")


def _spend(bot, bucket, resource, headers):
    now, (limit, seconds) = time.monotonic(), bot.server.bucket
    used, resets_at = bot.windows.get((bucket, resource), (0, 0))
    if resets_at <= now:
        used, resets_at = 0, now + seconds
    wait = math.ceil((resets_at - now) * 1000) / 1000
    headers |= {
        "X-RateLimit-Bucket": bucket,
        "X-RateLimit-Limit": limit,
        "X-RateLimit-Remaining": max(0, limit - used - 1),
        "X-RateLimit-Reset": time.time() + wait,
        "X-RateLimit-Reset-After": wait,
    }
    too_many = len(bot.calls) > 50 and now - bot.calls[-51].at < 1
    if too_many or used >= limit:
        bot.times_limited += 1
        fields = {"retry_after": 1 if too_many else wait, "global": too_many}
        raise Refusal(429, 0, "You are being rate limited.", **fields)
    bot.windows[bucket, resource] = (used + 1, resets_at)


def _scripted_failure(bot, request):
    for failure in bot.failures:
        method, path_end, status, body = failure
        if method == request.method and request.path.endswith(path_end):
            bot.failures.remove(failure)
            if status:
                raise Refusal(status, **body)
            return True
    return False


def _route(method, pattern):
    return lambda act: _ROUTES.append((method, pattern, act))


def _valid(condition):
    if not condition:
        raise Refusal(400, 50035, "Invalid Form Body")


def _voice(body, files):
    """A voice message is one audio file with its length and waveform, and no text."""
    _valid(len(files) == 1 and files[0].mime_type.startswith("audio/") and not body.get("content"))
    voice = {name: body["attachments"][0].get(name) for name in ("duration_secs", "waveform")}
    _valid(all(voice.values()) and len(base64.b64decode(voice["waveform"])) <= 256)
    return voice


def _components(body):
    rows = body.get("components") or []
    buttons = [button for row in rows for button in row["components"]]
    _valid(len(rows) <= 5 and all(row["type"] == 1 and 1 <= len(row["components"]) <= 5 for row in rows))
    _valid(len({button["custom_id"] for button in buttons}) == len(buttons))
    for button in buttons:
        _valid(button["type"] == 2 and 1 <= button["style"] <= 4)
        _valid(1 <= len(button["label"]) <= 80 and 1 <= len(button["custom_id"]) <= 100)
    return {"components": rows}


def _poll(body):
    """The ids of its answers fall, since Discord warns against relying on their order."""
    if not (poll := body.get("poll")):
        return {}
    answers = poll["answers"]
    _valid(1 <= len(poll["question"]["text"]) <= 300 and 1 <= poll.get("duration", 24) <= 32 * 24)
    _valid(1 <= len(answers) <= 10 and all(1 <= len(each["poll_media"]["text"]) <= 55 for each in answers))
    numbered = [each | {"answer_id": len(answers) - index} for index, each in enumerate(answers)]
    expiry = datetime.now(UTC) + timedelta(hours=poll.get("duration", 24))
    return {"poll": poll | {"answers": numbered, "expiry": expiry.isoformat(), "layout_type": 1}}


def _body(request):
    content_type = request.headers.get("content-type", "")
    if content_type.startswith("multipart/form-data"):
        form = request.form()
        files = {name: value for name, value in form.items() if isinstance(value, UploadedFile)}
        body = json.loads(form.get("payload_json", "{}"))
        _valid(all(f"files[{each['id']}]" in files for each in body.get("attachments", ())))
        return body, list(files.values())
    _valid(content_type.startswith("application/json"))
    return request.json(), []


def _chat(bot, chat_id):
    if not (chat := bot.server.chats.get(chat_id)):
        raise Refusal(404, 10003, "Unknown Channel")
    if chat.hidden or bot not in chat.bots:
        raise Refusal(403, 50001, "Missing Access")
    return chat


def _message(bot, chat_id, message_id):
    if not (message := _chat(bot, chat_id).messages.get(message_id)):
        raise Refusal(404, 10008, "Unknown Message")
    return message


def _content(body, files=()):
    content = body.get("content") or ""
    if not (content.strip() or files or body.get("poll")):
        raise Refusal(400, 50006, "Cannot send an empty message")
    _valid(len(content) <= 2000)
    return content.strip()


def _pings(body):
    allowed = body.get("allowed_mentions") or {"parse": ["users", "roles", "everyone"], "replied_user": True}
    patterns = {"users": r"<@!?\d+>", "roles": r"<@&\d+>", "everyone": "@everyone|@here"}
    named = any(re.search(patterns[kind], body.get("content") or "") for kind in allowed.get("parse", ()))
    return named or bool(body.get("message_reference") and allowed.get("replied_user"))


def _answer_interaction(server, request, id, token):
    record = next((bot.interactions[id] for bot in server.bots.values() if id in bot.interactions), None)
    if not record or record["token"] != token or time.monotonic() - record["at"] > 3:
        raise Refusal(404, 10062, "Unknown interaction")
    if "answer" in record:
        raise Refusal(400, 40060, "Interaction has already been acknowledged.")
    body, _ = _body(request)
    deferrals = (5, 6) if record["type"] == 3 else (5,)
    _valid(body["type"] in deferrals or (body["type"] == 4 and _content(body["data"])))
    record["answer"] = body
    return {"interaction": {"id": id, "type": record["type"]}} if request.query.get("with_response") else None


@_route("GET", "/gateway/bot")
def gateway(bot, request):
    limit = {"total": 1000, "remaining": bot.identifies_left, "reset_after": 7_200_000, "max_concurrency": 1}
    return {"url": f"ws://127.0.0.1:{bot.server.port}", "shards": 1, "session_start_limit": limit}


@_route("GET", "/users/@me")
def current_user(bot, request):
    return bot.user


@_route("GET", r"/users/(\d+)")
def get_user(bot, request, user_id):
    if user_id not in bot.server.users:
        raise Refusal(404, 10013, "Unknown User")
    return bot.server.users[user_id]


@_route("GET", "/oauth2/applications/@me")
def application(bot, request):
    texts = dict.fromkeys(("name", "description", "verify_key"), "")
    flags = {"bot_public": False, "bot_require_code_grant": False, "flags": 0}
    return {"id": bot.id, "icon": None, "owner": bot.user, **texts, **flags}


@_route("PUT", r"/applications/(\d+)/commands")
def set_commands(bot, request, application_id):
    commands, _ = _body(request)
    _valid(application_id == bot.id and len({each["name"] for each in commands}) == len(commands) <= 100)
    for named in (part for command in commands for part in (command, *command.get("options", ()))):
        _valid(re.fullmatch(r"[-_a-z0-9]{1,32}", named["name"]) and 1 <= len(named["description"]) <= 100)
    bot.commands = [command | {"id": bot.server.new_id(), "application_id": bot.id} for command in commands]
    return bot.commands


@_route("POST", "/users/@me/channels")
def open_dm(bot, request):
    if not (user := bot.server.users.get(str(_body(request)[0]["recipient_id"]))):
        raise Refusal(400, 50033, "Invalid Recipient(s)")
    return bot.dm(user).described()


@_route("GET", r"/guilds/(\d+)")
def get_guild(bot, request, guild_id):
    return bot.server.guilds[guild_id].described()


@_route("GET", r"/guilds/(\d+)/members/(\d+)")
def get_member(bot, request, guild_id, user_id):
    if user_id not in bot.server.users:
        raise Refusal(404, 10007, "Unknown Member")
    return bot.server.guilds[guild_id].member(user_id) | {"user": bot.server.users[user_id]}


@_route("GET", r"/channels/(\d+)")
def get_chat(bot, request, chat_id):
    return _chat(bot, chat_id).described()


@_route("GET", r"/channels/(\d+)/messages")
def history(bot, request, chat_id):
    query, messages = request.query, list(_chat(bot, chat_id).messages.values())
    limit = int(query.get("limit", 50))
    _valid(1 <= limit <= 100 and not ("before" in query and "after" in query))
    if "after" in query:
        page = [each for each in messages if int(each["id"]) > int(query["after"])][:limit]
    else:
        page = [each for each in messages if int(each["id"]) < int(query.get("before", 2**64))][-limit:]
    return [bot.server.shown(message) for message in reversed(page)]


@_route("GET", r"/channels/(\d+)/messages/(\d+)")
def get_message(bot, request, chat_id, message_id):
    return bot.server.shown(_message(bot, chat_id, message_id))


@_route("POST", r"/channels/(\d+)/messages")
def create_message(bot, request, chat_id):
    chat, (body, files) = _chat(bot, chat_id), _body(request)
    if any(len(file.content) > MAX_FILE_BYTES for file in files):
        raise Refusal(413, 40005, "Request entity too large")
    content, nonce = _content(body, files), str(body.get("nonce") or "")
    _valid(len(nonce) <= 25)
    if nonce and body.get("enforce_nonce") and nonce in bot.nonces:
        return bot.server.shown(bot.nonces[nonce])
    replied = None
    if reference := body.get("message_reference"):
        _valid(str(reference["message_id"]).isdecimal())
        replied = chat.messages.get(str(reference["message_id"]))
        _valid(replied or reference.get("fail_if_not_exists") is False)
    voice = _voice(body, files) if body.get("flags", 0) & 1 << 13 else {}
    fields = {"flags": body.get("flags", 0)} | _components(body) | _poll(body)
    message = bot.nonces[nonce] = chat.say(
        bot.user, content, files=files, reply_to=replied, pings=_pings(body), **fields
    )
    if voice:
        message["attachments"][0] |= voice
    if _pings(body):
        chat.pinging.add(message["id"])
    return bot.server.shown(message)


@_route("PATCH", r"/channels/(\d+)/messages/(\d+)")
def edit_message(bot, request, chat_id, message_id):
    message, (body, _) = _message(bot, chat_id, message_id), _body(request)
    if message["author"] is not bot.user:
        raise Refusal(403, 50005, "Cannot edit a message authored by another user")
    message |= _components(body) if "components" in body else {}
    _chat(bot, chat_id).edit(
        message, _content({"content": message["content"]} | body, message["attachments"])
    )
    if _pings(body):
        _chat(bot, chat_id).pinging.add(message_id)
    return bot.server.shown(message)


@_route("DELETE", r"/channels/(\d+)/messages/(\d+)")
def delete_message(bot, request, chat_id, message_id):
    del _chat(bot, chat_id).messages[_message(bot, chat_id, message_id)["id"]]


@_route("POST", r"/channels/(\d+)/typing")
def typing(bot, request, chat_id):
    _chat(bot, chat_id)


def react(bot, request, chat_id, message_id, emoji):
    emoji, message = unquote(emoji), _message(bot, chat_id, message_id)
    if emoji.isascii() and not re.fullmatch(r"\w+:\d+", emoji):
        raise Refusal(400, 10014, "Unknown Emoji")
    reactions = _chat(bot, chat_id).reactions
    others = [each for each in reactions.get(message["id"], ()) if each != emoji]
    reactions[message_id] = [*others, emoji] if request.method == "PUT" else others
    _chat(bot, chat_id).react(bot.user, message, emoji, remove=request.method != "PUT")


for _method in ("PUT", "DELETE"):
    _route(_method, r"/channels/(\d+)/messages/(\d+)/reactions/([^/]+)/@me")(react)

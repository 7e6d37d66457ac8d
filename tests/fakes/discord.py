"""Discord as its documentation describes it: the people, chats and bots. Its two APIs are in discord_*.py.

with FakeDiscord() as discord:
    bot, ann = discord.add_bot("home_bot"), discord.add_user("ann")
    section = {"token": bot.token, "apiRoot": discord.api_root}
    general = discord.add_guild("Home", bot).add_channel("general")
    bot.wait_until_online()
    general.say(ann, f"{bot.mention} hello")
    bot.dm(ann).say(ann, "hello")
    general.wait_for_texts(bot, 1)
"""

import re
import time
from datetime import UTC, datetime

from tests.fakes import discord_gateway, discord_rest
from tests.fakes.server import FakeServer
from tests.fakes.websocket import is_upgrade

EPOCH_MS = 1_420_070_400_000
TEXT, DM, THREAD, FORUM = 0, 1, 11, 15
_JOINED = "2020-01-01T00:00:00+00:00"


class FakeDiscord(FakeServer):
    def __init__(self):
        super().__init__()
        self.heartbeat_ms = 41_250
        self.identify_interval = 5
        # Requests for each bucket, and the seconds after which it refills.
        self.bucket = (5, 5)
        self.link_seconds = 24 * 3600
        # How far in the past new ids lie.
        self.backdate_seconds = 0
        self.bots, self.users, self.guilds, self.chats, self.files = {}, {}, {}, {}, {}
        self.file_requests = []
        self._last_id = 0

    @property
    def api_root(self):
        return f"{self.url}/api/v10"

    def handle(self, request):
        if is_upgrade(request):
            discord_gateway.Connection(self, request).serve()
        else:
            discord_rest.serve(self, request)

    def new_id(self):
        with self.changed:
            now = int((time.time() - self.backdate_seconds) * 1000) - EPOCH_MS
            self._last_id = max(self._last_id + 1, now << 22)
            return str(self._last_id)

    def add_user(self, username, **fields):
        user = {"id": self.new_id(), "username": username, "discriminator": "0", "avatar": None, **fields}
        self.users[user["id"]] = user
        return user

    def add_bot(self, name, token=None):
        bot = Bot(self, self.add_user(name, bot=True, discriminator="4242"), token or f"{name}.SECRET.token")
        self.bots[bot.token] = bot
        return bot

    def add_guild(self, name, *bots, id=None):
        guild = Guild(self, id or self.new_id(), name, bots)
        self.guilds[guild.id] = guild
        return guild

    def shown(self, message):
        """A stored message as an API gives it now, with freshly signed links."""
        expires = f"{int(time.time() + self.link_seconds):x}"
        files = [
            file | dict.fromkeys(("url", "proxy_url"), f"{self.url}/attachments/{file['id']}?ex={expires}")
            for file in message["attachments"]
        ]
        replied = message.get("referenced_message")
        quoted = {"referenced_message": self.shown(replied)} if replied else {}
        return message | {"attachments": files} | quoted


class Bot:
    def __init__(self, server, user, token):
        self.server, self.user, self.token = server, user, token
        self.id, self.mention = user["id"], f"<@{user['id']}>"
        self.may_read_content = True
        self.identifies_left = 1000
        self.identified_at = float("-inf")
        # The opcode of each login, and what to do instead of answering a RESUME.
        self.logins, self.on_resume = [], None
        self.session = None
        self.heartbeats = []
        self.commands = None
        self.interactions = {}
        self.calls, self.failures, self.windows, self.nonces = [], [], {}, {}
        self.times_limited = 0

    @property
    def socket(self):
        return self.session.peer

    @property
    def is_online(self):
        return bool(self.session and self.session.peer.is_open)

    def wait_until_online(self):
        self.server.wait_for(lambda: self.is_online)

    def push(self, name, data):
        with self.server.changed:
            if self.session:
                self.session.push(name, data)

    def dm(self, user):
        with self.server.changed:
            for chat in self.server.chats.values():
                if chat.bots == (self,) and chat.fields.get("recipients") == [user]:
                    return chat
            return Chat(self.server, (self,), None, type=DM, recipients=[user])

    def fail(self, method, path_end, status, code=0, *, times=1, **fields):
        """Answer the next matching calls with an error. With `status` None, act and then hang up."""
        body = {"message": "Refused", "code": code, **fields}
        self.failures += [(method, path_end, status, body)] * times

    def calls_to(self, method, path_end):
        return [call for call in self.calls if call.method == method and call.path.endswith(path_end)]


class Guild:
    def __init__(self, server, id, name, bots):
        self.server, self.id, self.name, self.bots = server, id, name, bots
        self.role_of = {bot.id: server.new_id() for bot in bots}
        # By user id: `roles` and `nick`.
        self.members = {}
        self.more = {}

    def add_channel(self, name, **fields):
        usual = {"type": TEXT, "position": 0, "permission_overwrites": [], "parent_id": None}
        return Chat(self.server, self.bots, self, name=name, **(usual | fields))

    def member(self, user_id):
        usual = {"roles": [], "joined_at": _JOINED, "deaf": False, "mute": False, "flags": 0}
        return usual | self.members.get(user_id, {})

    def described(self):
        colors = {"primary_color": 0}
        roles = [{"id": self.id, "name": "@everyone", "colors": colors}] + [
            {"id": role, "name": "bot", "colors": colors, "tags": {"bot_id": bot_id}}
            for bot_id, role in self.role_of.items()
        ]
        return {"id": self.id, "name": self.name, "roles": roles}

    def created(self, bot):
        chats = [c.described() for c in self.server.chats.values() if c.guild is self and not c.hidden]
        return self.described() | {
            "unavailable": False,
            "member_count": 1,
            "members": [self.member(bot.id) | {"user": bot.user}],
            "channels": [chat for chat in chats if chat["type"] != THREAD],
            "threads": [chat for chat in chats if chat["type"] == THREAD],
            **self.more,
        }


class Chat:
    def __init__(self, server, bots, guild, id=None, **fields):
        self.server, self.bots, self.guild, self.fields = server, bots, guild, fields
        self.id = id or server.new_id()
        self.hidden = False
        self.messages, self.reactions = {}, {}
        # The ids of messages that notified someone.
        self.pinging = set()
        with server.changed:
            server.chats[self.id] = self

    def described(self):
        where = {"guild_id": self.guild.id} if self.guild else {}
        return {"id": self.id, "last_message_id": next(reversed(self.messages), None), **where, **self.fields}

    def add_thread(self, name, on=None):
        """A thread has the id of the message that it is opened `on`, and starts with a notice of that."""
        metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": _JOINED}
        counts = {"owner_id": self.guild.id, "message_count": 0, "member_count": 1}
        thread = self.guild.add_channel(
            name, id=on and on["id"], type=THREAD, parent_id=self.id, thread_metadata=metadata, **counts
        )
        if on:
            thread.say(
                on["author"], type=21, message_reference={"message_id": on["id"], "channel_id": self.id}
            )
        return thread

    def add_post(self, title, author, content, **fields):
        """In a forum: a thread that holds its first message, under the same id."""
        thread = self.add_thread(title)
        thread.say(author, content, id=thread.id, **fields)
        return thread

    def rename(self, name):
        self.fields["name"] = name
        for bot in self.bots:
            bot.push("CHANNEL_UPDATE", self.described())

    def say(self, author, content="", *, files=(), reply_to=None, pings=True, **fields):
        with self.server.changed:
            named = re.findall(r"<@!?(\d+)>", content) if pings else ()
            message = {
                "id": self.server.new_id(),
                "channel_id": self.id,
                "author": author,
                "content": content,
                "type": 0,
                "timestamp": datetime.now(UTC).isoformat(),
                "edited_timestamp": None,
                "mentions": [self.server.users[each] for each in named if each in self.server.users],
                "attachments": [self._store(file) for file in files],
                **dict.fromkeys(("tts", "mention_everyone", "pinned"), False),
                **{"mention_roles": [], "embeds": []},
            }
            if reply_to:
                reference = {"message_id": reply_to["id"], "channel_id": self.id}
                message |= {"type": 19, "referenced_message": reply_to, "message_reference": reference}
            message |= fields
            self.messages[message["id"]] = message
            self._push_message("MESSAGE_CREATE", message)
            return message

    def edit(self, message, content):
        self.update(message, content=content, edited_timestamp=datetime.now(UTC).isoformat())

    def unfurl(self, message):
        """Add a link's preview. It repeats the time of the last edit, cut to milliseconds."""
        edited = message["edited_timestamp"]
        edited = edited and datetime.fromisoformat(edited).isoformat(timespec="milliseconds")
        self.update(message, embeds=[{"type": "link", "title": "A page"}], edited_timestamp=edited)

    def update(self, message, **fields):
        with self.server.changed:
            message |= fields
            self._push_message("MESSAGE_UPDATE", message)

    def react(self, user, message, name, *, emoji_id=None, remove=False):
        data = {"emoji": {"id": emoji_id, "name": name}, "burst": False, "type": 0}
        if not remove:
            data["message_author_id"] = message["author"]["id"]
            data |= {"member": self.guild.member(user["id"]) | {"user": user}} if self.guild else {}
        self._push_response("MESSAGE_REACTION", user, message, remove, data)

    def vote(self, user, message, label, *, remove=False):
        [answer] = [each for each in message["poll"]["answers"] if each["poll_media"]["text"] == label]
        self._push_response("MESSAGE_POLL_VOTE", user, message, remove, {"answer_id": answer["answer_id"]})

    def tap(self, bot, user, message, label):
        """Returns a record, as `invoke` does."""
        [button] = [
            each for row in message["components"] for each in row["components"] if each["label"] == label
        ]
        data = {"component_type": 2, "custom_id": button["custom_id"]}
        return self._interact(bot, user, type=3, data=data, message=self.server.shown(message))

    def invoke(self, bot, user, name, text=None):
        """Use a slash command. Its record gains `answer` if the bot answers within three seconds."""
        [command] = [command for command in bot.commands if command["name"] == name]
        options = [{"name": command["options"][0]["name"], "type": 3, "value": text}] if text else []
        data = {"id": command["id"], "name": name, "type": 1, "options": options}
        return self._interact(bot, user, type=2, data=data)

    def _interact(self, bot, user, **fields):
        who = {"user": user}
        if self.guild:
            who = {"guild_id": self.guild.id, "member": self.guild.member(user["id"]) | who}
        id = self.server.new_id()
        record = bot.interactions[id] = {
            "token": f"SECRET{id}",
            "at": time.monotonic(),
            "type": fields["type"],
        }
        usual = {"application_id": bot.id, "version": 1, "attachment_size_limit": discord_rest.MAX_FILE_BYTES}
        where = {"channel_id": self.id, "channel": self.described()}
        bot.push("INTERACTION_CREATE", {"id": id, "token": record["token"]} | fields | usual | where | who)
        return record

    def _push_message(self, name, message):
        author_id = message["author"]["id"]
        live = {"guild_id": self.guild.id, "member": self.guild.member(author_id)} if self.guild else {}
        for bot in self.bots:
            bot.push(name, self.server.shown(message) | live)

    def _push_response(self, name, user, message, remove, data):
        data |= {"user_id": user["id"], "channel_id": self.id, "message_id": message["id"]}
        data |= {"guild_id": self.guild.id} if self.guild else {}
        for bot in self.bots:
            bot.push(f"{name}_{'REMOVE' if remove else 'ADD'}", data)

    def written_by(self, bot):
        with self.server.changed:
            return [message for message in self.messages.values() if message["author"] is bot.user]

    def texts(self, bot):
        return [message["content"] for message in self.written_by(bot)]

    def wait_for_texts(self, bot, count=1):
        self.server.wait_for(lambda: len(self.texts(bot)) >= count)
        return self.texts(bot)

    def _store(self, file):
        self.server.files[id := self.server.new_id()] = file
        return {
            "id": id,
            "filename": file.file_name,
            "content_type": file.mime_type,
            "size": len(file.content),
        }

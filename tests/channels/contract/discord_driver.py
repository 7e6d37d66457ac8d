from tests.channels.contract.driver import ContextDriver, Posted, Shown
from tests.fakes.discord import FakeDiscord


class Driver(ContextDriver):
    channel, user_name, group_kind = "discord", "Tester", "channel"
    acknowledges = False

    def __init__(self, stack, folder):
        self.server = stack.enter_context(FakeDiscord())
        # The contract starts one adapter right after another.
        self.server.identify_interval = 0
        self.server.bucket = (5, 0.5)
        self.bot = self.server.add_bot("home_bot")
        self.user = self.server.add_user("tester", global_name=self.user_name)
        self.user_id = self.user["id"]
        self.direct = self.bot.dm(self.user)
        self.room = self.server.add_guild("Home", self.bot).add_channel("general")

    def section(self):
        login = {"apiRoot": self.server.api_root, "token": self.bot.token}
        return login | {"dm": {"allowFrom": [self.user_id]}, "guilds": {self.room.guild.id: {}}}

    def secrets(self):
        return [self.bot.token]

    def is_listening(self):
        return self.bot.is_online

    def dm(self, text="", *, file=None, reply_to=None):
        replied = reply_to and self.direct.messages[reply_to.message_id]
        return _posted(self.direct.say(self.user, text, files=[file] if file else [], reply_to=replied))

    def group(self, text, *, mention):
        return _posted(self.room.say(self.user, f"{self.bot.mention} {text}" if mention else text))

    def echo(self, text):
        self.direct.say(self.bot.user, text)

    def edit(self, posted, text):
        chat, message = self._stored(posted)
        chat.unfurl(message)
        chat.edit(message, text)
        chat.unfurl(message)

    def thumbs_up(self, posted):
        chat, message = self._stored(posted)
        chat.react(self.user, message, "👍")

    def pick(self, posted, label):
        chat, message = self._stored(posted)
        if "poll" in message:
            chat.vote(self.user, message, label)
        else:
            chat.tap(self.bot, self.user, message, label)

    def group_file(self, text, file):
        return _posted(self.room.say(self.user, text, files=[file]))

    def in_thread(self, first, text, *, mention):
        thread = self.server.chats.get(first.message_id) or self.room.add_thread(
            "talk", self._stored(first)[1]
        )
        return _posted(thread.say(self.user, f"{self.bot.mention} {text}" if mention else text))

    def knock(self):
        stranger = self.server.add_user("stranger")
        self.bot.dm(stranger).say(stranger, "let me in")

    def _stored(self, posted):
        chat = self.server.chats[posted.chat_id]
        return chat, chat.messages[posted.message_id]

    def is_acknowledged(self, posted):
        return False  # Discord takes no acknowledgement: a chat's history stays.

    def shown(self, chat_id):
        chat = self.server.chats[chat_id]
        return [
            Shown(
                message["id"],
                _text(message),
                self._file(message),
                message["id"] in chat.pinging,
                bool(message.get("components")),
            )
            for message in chat.written_by(self.bot)
        ]

    def is_typing(self, posted):
        return bool(self.bot.calls_to("POST", f"/{posted.chat_id}/typing"))

    def reactions(self, posted):
        return self.server.chats[posted.chat_id].reactions.get(posted.message_id, [])

    def pinging_text(self):
        return f"<@{self.user_id}> <@&{self.room.guild.id}> @everyone @here"

    def fail_next_send(self, *, permanently):
        self.bot.fail("POST", "/messages", *((403, 50007) if permanently else (502,)))

    def _file(self, message):
        return next((self.server.files[file["id"]] for file in message["attachments"]), None)


def _posted(message):
    return Posted(message["channel_id"], message["id"])


def _text(message):
    return message["poll"]["question"]["text"] if "poll" in message else message["content"]

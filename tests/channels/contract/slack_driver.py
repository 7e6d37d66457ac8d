from tests.channels.contract.driver import ContextDriver, Posted, Shown
from tests.fakes.slack import FakeSlack

ROOM = "C0GENERAL"


class Driver(ContextDriver):
    channel, user_id, user_name = "slack", "U0ALICE01", "Alice"
    group_kind = "channel"

    def __init__(self, stack, folder):
        self.server = stack.enter_context(FakeSlack())
        self.app = self.server.add_app()

    def section(self):
        return self.app.login | {"dm": {"allowFrom": [self.user_id]}, "channels": {ROOM: {}}}

    def secrets(self):
        return [self.app.bot_token, self.app.app_token]

    def is_listening(self):
        return bool(self.app.open_sockets)

    def dm(self, text="", *, file=None, reply_to=None):
        fields = {"files": [self.app.upload(file)]} if file else {}
        if reply_to:
            fields["thread_ts"] = reply_to.message_id
        return _posted(self.app.dm(self.user_id, _escaped(text), **fields))

    def group(self, text, *, mention):
        address = f"<@{self.app.user_id}> " if mention else ""
        return _posted(self.app.write(ROOM, self.user_id, address + _escaped(text)))

    def echo(self, text):
        chat = self.app.add_chat("D0ALICE01", "im")
        self.app.write(chat.id, self.app.user_id, text, bot_id=self.app.bot_id)

    def edit(self, posted, text):
        self.app.unfurl(*posted)
        self.app.edit(*posted, _escaped(text))
        self.app.unfurl(*posted)

    def thumbs_up(self, posted):
        self.app.react(posted.chat_id, self.user_id, posted.message_id, "+1")

    def pick(self, posted, label):
        self.app.tap(posted.chat_id, self.user_id, posted.message_id, label)

    def group_file(self, text, file):
        return _posted(self.app.write(ROOM, self.user_id, text, files=[self.app.upload(file)]))

    def in_thread(self, first, text, *, mention):
        address = f"<@{self.app.user_id}> " if mention else ""
        return _posted(self.app.write(ROOM, self.user_id, address + text, thread_ts=first.message_id))

    def knock(self):
        self.app.dm("U0BOB0001", "let me in")

    def is_acknowledged(self, posted):
        with self.server.changed:
            waiting = [envelope["payload"]["event"] for envelope in self.app.unacknowledged.values()]
        return posted not in [(event.get("channel"), event.get("ts")) for event in waiting]

    def shown(self, chat_id):
        return [
            Shown(each.ts, each.text, each.file, each.pings, bool(each.buttons))
            for each in self.app.shown(chat_id)
        ]

    def is_typing(self, posted):
        return "hourglass_flowing_sand" in self.app.reactions[posted.message_id]

    def reactions(self, posted):
        return ["👀" for name in self.app.reactions[posted.message_id] if name == "eyes"]

    def pinging_text(self):
        return f"<@{self.user_id}> <!channel> <!here|here> <!subteam^S0STAFF01> @everyone"

    def fail_next_send(self, *, permanently):
        if permanently:
            self.app.fail("chat.postMessage", "is_archived")
        else:
            self.app.fail("chat.postMessage", "service_unavailable", status=503)


def _escaped(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _posted(event):
    return Posted(event["channel"], event["ts"])

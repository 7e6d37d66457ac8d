import os
from pathlib import Path
from unittest.mock import patch

from clawtrio.registry import CHANNELS
from tests.channels.contract.driver import ChannelDriver, Posted, Shown
from tests.channels.toy.server import BOT, TOKEN, FakeToy

# The line that a real channel adds to registry.py.
ENTRY = {"toy": "tests.channels.toy.spec:TOY"}
DM, GROUP = "dm/~tester", "kitchen"


class Driver(ChannelDriver):
    channel, user_id, user_name = "toy", "~tester", "Tester"

    def __init__(self, stack, folder):
        self.server = stack.enter_context(FakeToy())
        stack.enter_context(patch.dict(CHANNELS, ENTRY))
        self._site = folder / "toy-site"
        self._site.mkdir()
        (self._site / "sitecustomize.py").write_text(
            f"from clawtrio.registry import CHANNELS\nCHANNELS.update({ENTRY!r})\n"
        )

    def section(self):
        login = {"server": self.server.url, "token": TOKEN}
        return login | {"allowFrom": [self.user_id], "rooms": {GROUP: {"requireMention": True}}}

    def environment(self):
        return {"PYTHONPATH": os.pathsep.join(map(str, (Path(__file__).parents[3], self._site)))}

    def secrets(self):
        return [TOKEN]

    def is_listening(self):
        return True  # The service keeps events until a poll passes them.

    def dm(self, text="", *, file=None, reply_to=None):
        quoted = reply_to and reply_to.message_id
        return Posted(DM, self.server.write(DM, self.user_id, self.user_name, text, file, quoted))

    def group(self, text, *, mention):
        text = f"{BOT} {text}" if mention else text
        return Posted(GROUP, self.server.write(GROUP, self.user_id, self.user_name, text))

    def echo(self, text):
        self.server.write(DM, BOT, "Bot", text)

    def is_acknowledged(self, posted):
        with self.server.changed:
            return all(str(event["id"]) != posted.message_id for event in self.server.pending)

    def shown(self, chat_id):
        with self.server.changed:
            return [Shown(key, *rest) for key, (chat, *rest) in self.server.posts.items() if chat == chat_id]

    def is_typing(self, posted):
        return posted.chat_id in self.server.typing

    def reactions(self, posted):
        return list(filter(None, [self.server.reactions.get(posted.message_id)]))

    def pinging_text(self):
        return "~tester ~everyone"

    def fail_next_send(self, *, permanently):
        self.server.next_post_fails_with = 403 if permanently else 503

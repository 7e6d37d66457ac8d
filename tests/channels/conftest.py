import itertools
import json

import pytest
import trio

from clawtrio.channels import open_channel
from clawtrio.config import load_config
from clawtrio.messages import Sent
from clawtrio.net.http import HttpClient


class MemoryInbox:
    def __init__(self):
        self.messages = []
        self.stored_cursor = None
        # For each `skipped`, the chat's id, or None for the owner, and the reason.
        # For each `unreadable`, the chat's id and the message's.
        self.gaps = []
        self.is_connected = False
        self.sent_messages = {}

    async def cursor(self):
        return self.stored_cursor

    def named_groups(self):
        return frozenset()

    async def accept(self, messages, cursor=None):
        self.messages += messages
        self.stored_cursor = cursor or self.stored_cursor

    async def skipped(self, key, reason, known=()):
        self.gaps.append((known[0].address.chat_id if known else None, reason))

    async def unreadable(self, message, reason):
        self.gaps.append((message.address.chat_id, message.message_id))

    async def send(self, channel, message):
        """Send it and keep a record, as the outbox does."""
        message_id = await channel.send(message)
        self.sent_messages[message_id] = Sent(message.address, message.text, message.choices, message.poll)
        return message_id

    async def sent(self, message_id, chat_id=None):
        sent = self.sent_messages.get(message_id)
        return sent if sent and chat_id in (None, sent.address.chat_id) else None

    async def moved(self, old_id, new_id):
        pass

    def connected(self):
        self.is_connected = True

    @property
    def texts(self):
        return [message.text for message in self.messages]


@pytest.fixture
def inbox():
    return MemoryInbox()


@pytest.fixture
def configured(tmp_path):
    numbers = itertools.count()

    def load(**sections):
        path = tmp_path / f"config{next(numbers)}.json"
        path.write_text(json.dumps(sections))
        return load_config(path)

    return load


@pytest.fixture
async def open_telegram(telegram, bot, configured):
    """Keywords are keys of `channels.telegram`."""
    async with HttpClient() as http:

        def open_with(menu=(("new", "Start afresh"),), **keys):
            section = {"botToken": bot.token, "apiRoot": telegram.url, **keys}
            config = configured(channels={"telegram": section})
            return open_channel(config, "telegram", "default", http, menu)

        yield open_with


@pytest.fixture
def receive(open_telegram, bot, inbox):
    """Run a channel until the bot has nothing left and `until` holds; return all that was accepted."""

    async def run(channel=None, *, until=lambda: True, bot=bot):
        async with trio.open_nursery() as nursery:
            nursery.start_soon((channel or open_telegram()).run, inbox)
            await trio.to_thread.run_sync(bot.wait_for_poll, abandon_on_cancel=True)
            await trio.to_thread.run_sync(bot.server.wait_for, until, abandon_on_cancel=True)
            nursery.cancel_scope.cancel()
        return inbox.messages

    return run

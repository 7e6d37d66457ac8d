"""Fixtures for the Discord tests."""

from contextlib import asynccontextmanager

import pytest
import trio

from clawtrio.channels import open_channel
from clawtrio.channels.discord import connection
from clawtrio.net.http import HttpClient
from tests.fakes.discord import FakeDiscord
from tests.support.waiting import eventually


class Scene:
    """One bot, one person, and a server with one channel."""

    def __init__(self, server):
        self.server = server
        self.bot, self.ann = server.add_bot("home_bot"), server.add_user("ann", global_name="Ann")
        self.guild = server.add_guild("Home", self.bot)
        self.general, self.direct = self.guild.add_channel("general"), self.bot.dm(self.ann)
        self.login = {"apiRoot": server.api_root, "token": self.bot.token}


@pytest.fixture(name="scene")
def scene_fixture(monkeypatch):
    with FakeDiscord() as server:
        server.identify_interval = 0
        monkeypatch.setattr(connection, "SECONDS_BETWEEN_IDENTIFIES", 0)
        yield Scene(server)


@pytest.fixture(name="open_discord")
async def open_discord_fixture(scene, configured):
    """Keywords are keys of `channels.discord`."""
    async with HttpClient() as http:
        yield lambda **keys: open_channel(
            configured(channels={"discord": scene.login | keys}),
            "discord",
            "default",
            http,
            [("new", "Afresh")],
        )


@asynccontextmanager
async def running(channel, inbox):
    inbox.is_connected = False
    async with trio.open_nursery() as nursery:
        nursery.start_soon(channel.run, inbox)
        await eventually(lambda: inbox.is_connected)
        yield channel
        nursery.cancel_scope.cancel()


async def received(inbox, posted):
    return await eventually(lambda: next((m for m in inbox.messages if m.message_id == posted["id"]), None))

import logging

import pytest
import trio

from clawtrio.channels.discord.history import ReadPositions
from clawtrio.channels.discord.rest import DiscordError
from clawtrio.channels.discord.wire import Chat
from clawtrio.messages import Address, Outbound
from clawtrio.ports import SendRefused
from tests.channels.discord_kit import open_discord_fixture, scene_fixture  # noqa: F401
from tests.channels.limits_kit import MB, file_of, let_pass, when
from tests.fakes.discord_gateway import IDENTIFY, RESUME
from tests.fakes.server import FakeServer


@pytest.mark.limit("Discord: Messages sent while the gateway is off")
def test_the_chats_that_are_caught_up():
    marks = ReadPositions("1", None)
    for guild_id, first in ((None, 1000), ("5", 2000)):
        # The first is heard from again, so the second is the one to go.
        for offset in (*range(100), 0, 100):
            marks.advance(Chat(id=str(first + offset), type=0, guild_id=guild_id), "7")

    restarted = ReadPositions("1", marks.as_cursor())
    for guild_id, first in ((None, 1000), ("5", 2000)):
        assert {int(mark.chat_id) - first for mark in restarted.of(guild_id)} == {0, *range(2, 101)}


@pytest.mark.limit("Discord: A silent link")
async def test_the_first_missed_heartbeat_ends_a_link(
    mock_clock, open_discord, scene, inbox, nursery, caplog
):
    caplog.set_level(logging.DEBUG, "clawtrio.channels.discord")
    scene.server.heartbeat_ms = 40_000
    nursery.start_soon(open_discord().run, inbox)
    await when(scene.server, lambda: inbox.is_connected and scene.bot.commands)
    scene.bot.socket.go_silent()

    await let_pass(mock_clock, 40)  # The first heartbeat goes at a random point of its interval.
    await let_pass(mock_clock, 39)
    assert "stopped answering" not in caplog.text
    await let_pass(mock_clock, 1)
    await when(scene.server, lambda: scene.bot.logins == [IDENTIFY, RESUME])
    assert "stopped answering" in caplog.text


@pytest.mark.limit("Discord: Server errors while reading a chat")
async def test_a_failing_chat_holds_up_the_others_for_ten_minutes(
    mock_clock, open_discord, scene, inbox, nursery
):
    async def write_in_both():
        await when(scene.server, lambda: inbox.is_connected)
        scene.direct.say(scene.ann, "unreadable")
        scene.general.say(scene.ann, "later")

    channel, scene.server.bucket = open_discord(), (50, 1)
    scene.bot.fail("GET", f"/channels/{scene.direct.id}", 502, times=100)
    nursery.start_soon(write_in_both)
    for seconds in (0, 0, 0, 0, 0, 599):
        mock_clock.jump(seconds)
        with pytest.raises(DiscordError, match="HTTP 502"):
            await channel.run(inbox)
    assert not inbox.messages

    mock_clock.jump(1)
    async with trio.open_nursery() as last_run:
        last_run.start_soon(channel.run, inbox)
        await when(scene.server, lambda: inbox.messages)
        last_run.cancel_scope.cancel()
    assert scene.bot.logins.count(IDENTIFY) == 1
    assert set(inbox.texts) == {"later"} and "HTTP 502" in inbox.gaps[0][1]


@pytest.mark.limit("Discord: A file sent")
async def test_the_largest_file(open_discord, tmp_path):
    lengths = []

    def take_anything(request):
        lengths.append(len(request.body))
        request.reply_json({"id": "1"})

    async def send(size):
        await channel.send(
            Outbound(Address("discord", "default", "1"), "0" * 32, "", file=file_of(tmp_path, size))
        )

    with FakeServer(take_anything) as server:
        channel = open_discord(apiRoot=server.url)
        await send(10 * MB)
        largest = 25 * MB - (lengths[0] - 10 * MB)
        await send(largest)
        with pytest.raises(SendRefused, match="takes 20 MiB"):
            await send(largest + 1)
    assert lengths[1:] == [25 * MB] and largest > 25 * MB - 1024


async def test_an_idle_bot_notes_that_it_listens(mock_clock, open_discord, scene, inbox, nursery):
    scene.server.heartbeat_ms = 10**12
    nursery.start_soon(open_discord().run, inbox)
    await when(scene.server, lambda: inbox.is_connected)
    scene.general.say(scene.ann, "seen")
    await when(scene.server, lambda: inbox.messages)
    inbox.stored_cursor = None
    await let_pass(mock_clock, 1801)
    await when(scene.server, lambda: inbox.stored_cursor)
    assert ReadPositions(scene.bot.id, inbox.stored_cursor).listening_at_ms

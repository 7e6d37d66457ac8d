"""The Gateway connection, under the supervisor that the gateway runs it in."""

from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio

from clawtrio import supervise
from clawtrio.channels.discord import connection
from clawtrio.channels.discord.rest import DiscordError
from clawtrio.errors import UserError
from tests.channels.discord_kit import open_discord_fixture, received, running, scene_fixture  # noqa: F401
from tests.fakes.discord_gateway import HEARTBEAT, IDENTIFY, INVALID_SESSION, RECONNECT, RESUME
from tests.support.waiting import eventually


@pytest.fixture
def supervised(open_discord, scene, inbox, monkeypatch):
    monkeypatch.setattr(supervise, "FIRST_DELAY_SECONDS", 0.01)

    @asynccontextmanager
    async def run():
        health = supervise.Health()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(supervise.supervise, "discord", partial(open_discord().run, inbox), health)
            await eventually(lambda: inbox.is_connected)
            await received(inbox, scene.direct.say(scene.ann, "first"))
            yield health
            nursery.cancel_scope.cancel()

    return run


@pytest.mark.parametrize(
    ("trouble", "next_login"),
    [
        (lambda socket: socket.drop(), RESUME),
        (lambda socket: socket.close(4000), RESUME),
        (lambda socket: socket.send_json({"op": RECONNECT, "d": None}), RESUME),
        (lambda socket: socket.send_json({"op": INVALID_SESSION, "d": True}), RESUME),
        (lambda socket: socket.send("not JSON"), RESUME),
        (lambda socket: socket.send_json({"op": INVALID_SESSION, "d": False}), IDENTIFY),
        (lambda socket: socket.close(4009), IDENTIFY),
    ],
)
async def test_a_broken_connection_is_reopened_and_nothing_is_missed(
    supervised, scene, inbox, trouble, next_login
):
    async with supervised():
        with scene.server.changed:
            trouble(scene.bot.socket)
            meanwhile = scene.direct.say(scene.ann, "meanwhile")
        await received(inbox, meanwhile)

    assert (scene.bot.logins, inbox.texts) == ([IDENTIFY, next_login], ["first", "meanwhile"])


async def test_a_connection_that_lasted_is_reopened_without_a_failure(supervised, scene, inbox, monkeypatch):
    monkeypatch.setattr(connection, "STEADY_SECONDS", 0)
    async with supervised() as health:
        scene.bot.socket.drop()
        await received(inbox, scene.direct.say(scene.ann, "meanwhile"))
    assert (health.restarts, scene.bot.logins) == (0, [IDENTIFY, RESUME])


@pytest.mark.limit("Discord: A silent link")
async def test_a_session_that_cannot_be_resumed_is_given_up_after_growing_waits(
    supervised, scene, inbox, caplog
):
    async with supervised():
        scene.bot.on_resume = lambda socket: socket.close(None)
        scene.bot.socket.drop()
        await received(inbox, scene.direct.say(scene.ann, "meanwhile"))

    assert scene.bot.logins == [IDENTIFY, RESUME, RESUME, RESUME, IDENTIFY]
    waits = [record.args[-1] for record in caplog.records if record.name == supervise.__name__]
    assert "code 1005" in caplog.text and len(waits) == 4 and waits == sorted(waits)


async def test_heartbeats_carry_the_sequence_and_silence_is_noticed(supervised, scene, inbox, caplog):
    scene.server.heartbeat_ms = 200
    async with supervised():
        await eventually(lambda: len(scene.bot.session.events) in scene.bot.heartbeats)
        scene.bot.socket.go_silent()
        scene.server.heartbeat_ms = 10**9
        await received(inbox, scene.direct.say(scene.ann, "unheard at first"))
        assert "stopped answering heartbeats" in caplog.text

        scene.bot.heartbeats.clear()
        scene.bot.socket.send_json({"op": HEARTBEAT, "d": None})
        await eventually(lambda: scene.bot.heartbeats)


async def test_a_missing_intent_parks_the_account(open_discord, scene, inbox):
    scene.bot.may_read_content = False
    with pytest.raises(UserError, match="Message Content intent"):
        await open_discord().run(inbox)


async def test_a_bad_token_is_tried_once_and_its_key_is_named(open_discord, scene, inbox):
    channel = open_discord(token="wrong.SECRET")
    for _ in range(2):
        with pytest.raises(UserError, match=r"set channels\.discord\.token") as refused:
            await channel.run(inbox)
        assert "SECRET" not in str(refused.value)
        scene.server.stop()  # A second call would now fail in another way.


async def test_a_pasted_token_may_have_its_prefix(open_discord, scene, inbox):
    async with running(open_discord(token=f" Bot {scene.bot.token}\n"), inbox):
        assert scene.bot.logins == [IDENTIFY]


@pytest.mark.limit("Discord: Logins")
async def test_the_days_last_logins_are_not_spent(open_discord, scene, inbox):
    scene.bot.identifies_left = 11
    async with running(open_discord(), inbox):
        assert scene.bot.identifies_left == 10
    with pytest.raises(DiscordError, match="logins for the day") as waiting:
        await open_discord().run(inbox)
    assert (waiting.value.retry_after, scene.bot.logins) == (7200, [IDENTIFY])

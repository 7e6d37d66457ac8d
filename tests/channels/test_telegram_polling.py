import math
import traceback

import pytest
import trio

from clawtrio.channels.telegram import polling
from clawtrio.channels.telegram.api import ApiError
from clawtrio.errors import UserError

in_thread = trio.to_thread.run_sync


async def test_a_backlog_of_several_pages_arrives_in_order(bot, inbox, receive):
    for number in range(250):
        bot.dm(1001, str(number))

    await receive()

    assert inbox.texts == [str(number) for number in range(250)]
    assert inbox.is_connected


async def test_nothing_is_confirmed_until_it_is_committed(bot, inbox, open_telegram):
    async def disk_full(messages, cursor):
        raise OSError("disk full")

    inbox.accept = disk_full
    bot.dm(1001, "precious")

    with pytest.raises(OSError, match="disk full"):
        await open_telegram().run(inbox)

    assert len(bot.pending) == 1


async def test_a_page_committed_but_not_confirmed_is_not_offered_twice(bot, inbox, open_telegram, receive):
    for number in range(100):
        bot.dm(1001, str(number))
    with bot.hold("getUpdates", when=lambda params: params["offset"]) as confirmation:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(open_telegram().run, inbox)
            await in_thread(confirmation.wait)
            nursery.cancel_scope.cancel()
    assert len(bot.pending) == 100
    bot.dm(1001, "100")

    await receive()

    assert inbox.texts == [str(number) for number in range(101)]


async def test_another_bots_cursor_skips_nothing(telegram, bot, inbox, open_telegram, receive):
    bot.dm(1001, "to the old bot")
    await receive()
    other = telegram.add_bot("other_bot")
    other.dm(1001, "to the new bot")

    await receive(open_telegram(botToken=other.token), bot=other)

    assert inbox.texts == ["to the old bot", "to the new bot"]


async def test_update_ids_may_start_again_while_we_are_stopped(bot, inbox, receive):
    bot.dm(1001, "before")
    await receive()
    bot.next_update_id = 7
    bot.dm(1001, "a week later")

    await receive()

    assert inbox.texts == ["before", "a week later"]


async def test_update_ids_may_start_again_while_we_poll(telegram, bot, inbox, open_telegram, nursery):
    telegram.longest_poll = 0.05
    bot.dm(1001, "before")
    nursery.start_soon(open_telegram().run, inbox)
    await in_thread(telegram.wait_for, lambda: len(bot.calls_to("getUpdates")) >= 3)
    bot.next_update_id = 7
    bot.dm(1001, "a week later")

    await in_thread(telegram.wait_for, lambda: not bot.pending)

    assert inbox.texts == ["before", "a week later"]
    _, early_empty_answer, next_poll, *_ = bot.calls_to("getUpdates")
    assert next_poll.at - early_empty_answer.at > 0.5


async def test_a_webhook_is_removed_and_its_backlog_kept(bot, inbox, receive):
    bot.webhook = "https://old.example"
    bot.dm(1001, "waiting")

    await receive()

    assert (bot.webhook, inbox.texts) == (None, ["waiting"])


async def test_twelve_conflicts_are_named_and_then_it_recovers(bot, inbox, open_telegram, receive):
    channel = open_telegram()
    bot.fail("getUpdates", 409, times=12)
    bot.dm(1001, "hello")
    for _ in range(12):
        with pytest.raises(ApiError, match="another program polls this bot token"):
            await channel.run(inbox)
    assert not inbox.is_connected

    await receive(channel)

    assert (inbox.texts, bot.conflicts) == (["hello"], 0)


async def test_a_second_poller_ends_the_first_with_a_conflict(bot, inbox, open_telegram, nursery):
    async def rival():
        await in_thread(bot.wait_for_poll)
        await open_telegram().run(inbox)

    nursery.start_soon(rival)

    with pytest.raises(ApiError, match="another program"):
        await open_telegram().run(inbox)
    assert bot.conflicts == 1


async def test_a_rate_limited_poll_says_how_long_to_wait(bot, inbox, open_telegram):
    bot.fail("getUpdates", 429, retry_after=45)

    with pytest.raises(ApiError) as raised:
        await open_telegram().run(inbox)

    assert raised.value.retry_after == 45


async def test_a_silent_link_times_out(bot, inbox, open_telegram, monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 1)

    with (
        bot.hold("getUpdates", when=lambda params: params["timeout"]),
        pytest.raises(ApiError, match="did not answer"),
    ):
        await open_telegram(timeoutSeconds=1).run(inbox)


@pytest.mark.parametrize(("method", "status"), [("getMe", 401), ("getMe", 404), ("getUpdates", 401)])
async def test_a_refused_token_parks_the_account(bot, inbox, open_telegram, method, status):
    bot.fail(method, status)

    with pytest.raises(UserError, match=r"@BotFather.*channels\.telegram\.botToken"):
        await open_telegram().run(inbox)


@pytest.mark.parametrize("fault", ["echo", "revoked", "dropped", "down"])
async def test_no_error_shows_the_token(telegram, bot, inbox, open_telegram, fault):
    bot.fail("getMe", {"echo": 502, "revoked": 401}.get(fault), f"no route to /bot{bot.token}/getMe")
    if fault == "down":
        telegram.stop()

    with pytest.raises((ApiError, UserError)) as raised:
        await open_telegram().run(inbox)

    assert bot.token.partition(":")[2] not in "".join(traceback.format_exception(raised.value))


async def test_a_token_file_as_notepad_saves_it(bot, inbox, open_telegram, receive, tmp_path):
    channel = open_telegram(botToken="1:unused", tokenFile=str(tmp_path / "token"))
    with pytest.raises(UserError, match=r"tokenFile: No such file"):
        await channel.run(inbox)
    (tmp_path / "token").write_text("1:revoked")
    with pytest.raises(UserError, match="does not accept"):
        await channel.run(inbox)
    (tmp_path / "token").write_bytes(f"\ufeff {bot.token}\r\n\r\n".encode())
    bot.dm(1001, "hello")

    await receive(channel)

    assert inbox.texts == ["hello"]


CUSTOM = [{"command": "/Backup", "description": "Back up"}, {"command": "no-dash", "description": "x"}]


@pytest.mark.parametrize(
    ("keys", "menu"),
    [
        ({}, [("new", "Start afresh")]),
        ({"commands": {"native": False}}, []),
        ({"customCommands": CUSTOM}, [("new", "Start afresh"), ("backup", "Back up")]),
    ],
)
async def test_the_command_menu(bot, open_telegram, receive, keys, menu):
    await receive(open_telegram(**keys), until=lambda: bot.menu is not None)

    assert bot.menu == menu


async def test_a_stuck_menu_holds_up_no_message(bot, inbox, open_telegram, receive):
    bot.dm(1001, "hello")

    with bot.hold("setMyCommands") as menu:
        await receive(until=menu.reached.is_set)

    assert (inbox.texts, bot.menu) == (["hello"], None)


async def test_the_menu_obeys_retry_after_across_a_reconnection(bot, open_telegram, receive, caplog):
    channel = open_telegram()
    bot.fail("setMyCommands", 429, times=math.inf, retry_after=1)
    await receive(channel, until=lambda: "retry after 1" in caplog.text)
    bot.mend()

    await receive(channel, until=lambda: bot.menu)

    *_, refused, taken = bot.calls_to("setMyCommands")
    assert taken.at - refused.at >= 1


async def test_the_owner_hears_of_an_absence_that_telegram_does_not_bridge(bot, inbox, receive, monkeypatch):
    bot.dm(1001, "before")
    await receive()
    start = polling.now_ms()

    # A start with no new message stores the time too, so a quiet chat is no absence.
    for hours in 23, 46, 76, 76:
        monkeypatch.setattr(polling, "now_ms", lambda hours=hours: start + hours * 3_600_000)
        polls = len(bot.calls_to("getUpdates"))
        await receive(until=lambda polls=polls: len(bot.calls_to("getUpdates")) >= polls + 2)

    assert inbox.gaps == [(None, "Telegram keeps them for 24 hours, and I was away for about 30")]


async def test_an_earlier_release_can_read_the_cursor(bot, inbox, receive):
    bot.dm(1001, "hello")
    await receive()
    assert int(inbox.stored_cursor.partition(":")[2]) == bot.next_update_id - 1

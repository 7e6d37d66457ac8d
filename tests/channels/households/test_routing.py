"""Messages from the services, through access and bindings, to the right agent's session."""

import threading

import pytest

from tests.channels.slack_kit import ALICE, GENERAL
from tests.channels.whatsapp_kit import ANN, BEN, with_context
from tests.fakes.discord_gateway import IDENTIFY
from tests.fakes.whatsapp import GROUP
from tests.support.gateway import wait_until


def agents(*ids):
    return {"list": [{"id": each, "model": f"anthropic/{each}"} for each in ("main", *ids)]}


def binding(agent_id, channel, **match):
    return {"agentId": agent_id, "match": {"channel": channel, **match}}


@pytest.mark.parametrize("strategy", ["parallel", "sequential"])
def test_several_agents_answer_a_broadcast_group_each_in_its_own_session(house, strategy):
    phone, both_asked = house.phone(), threading.Barrier(2)
    shown_when_asked = {}

    def respond(asked):
        if strategy == "parallel":
            both_asked.wait(60)
        shown_when_asked[asked.model] = house.agents_that_heard("here is cook")
        return f"here is {asked.model}"

    house.model.respond = respond
    house.start(
        agents=agents("cook", "critic"),
        broadcast={"strategy": strategy, GROUP: ["cook", "critic"]},
        channels={"whatsapp": {"allowFrom": [ANN]}},
    )
    call = with_context(f"@{phone.lid[:-4]} dinner?", mentionedJID=[phone.lid])
    phone.group(BEN, call)
    phone.group(ANN, "not for them")
    first = phone.group(ANN, call)
    answers = phone.wait_for_texts(GROUP, 2)
    phone.group(ANN, call, id=first)  # Offered again, it reaches neither.
    phone.group(ANN, call)
    assert len(phone.wait_for_texts(GROUP, 4)) == len(house.model.requests) == 4

    if strategy == "sequential":
        assert shown_when_asked["critic"] == {"cook"}
    assert (answers if strategy == "sequential" else sorted(answers)) == ["here is cook", "here is critic"]
    assert house.agents_that_heard("here is critic") == {"critic"}
    assert house.agents_that_heard("not for them") == {"cook", "critic"}
    assert house.final_sessions() == {f"agent:{each}:whatsapp:group:{GROUP}" for each in ("cook", "critic")}


def test_a_guild_a_role_a_channel_with_its_thread_and_a_team_each_reach_their_agent(house):
    discord, app = house.discord, house.slack.add_app()
    bot, ann, ben = discord.add_bot("home_bot"), discord.add_user("ann"), discord.add_user("ben")
    guild, elsewhere = discord.add_guild("Home", bot), discord.add_guild("Elsewhere", bot)
    general, help_desk, unlisted = (guild.add_channel(name) for name in ("general", "help", "off-topic"))
    thread, guild.members[ben["id"]] = help_desk.add_thread("printer"), {"roles": ["77"]}
    exact, rounded = (discord.add_user("x", id=f"900000000000000{end}") for end in (123, 100))
    guilds = {guild.id: {"channels": {"general": {}, help_desk.id: {}}}}
    allowed = {"policy": "allowlist", "allowFrom": [900000000000000123]}
    house.start(
        agents=agents("club", "mods", "desk", "office"),
        bindings=[
            binding("club", "discord", guildId=guild.id),
            binding("mods", "discord", guildId=guild.id, roles=["77"]),
            binding("desk", "discord", peer={"kind": "channel", "id": help_desk.id}),
            binding("office", "slack", teamId=app.team_id),
        ],
        channels={
            "discord": {"token": bot.token, "guilds": guilds, "dm": allowed},
            "slack": app.login | {"channels": {GENERAL: {"requireMention": True}}},
        },
    )
    house.model.respond = lambda asked: asked.model
    bot.wait_until_online()
    app.wait_for_socket()

    def ask(chat, user):
        return house.answer(lambda: chat.texts(bot), lambda: chat.say(user, f"{bot.mention} hi"))

    for chat, user in ((unlisted, ann), (elsewhere.add_channel("general"), ann), (bot.dm(rounded), rounded)):
        chat.say(user, f"{bot.mention} uninvited")
    askers = ((general, ann), (general, ben), (thread, ben), (bot.dm(exact), exact))
    assert [ask(*each) for each in askers] == ["club", "mods", "desk", "main"]

    # Slack sends a mention as two events, in either order.
    for count, mention_first in enumerate((False, True), 1):
        app.write(GENERAL, ALICE, f"<@{app.user_id}> hi", mention_first=mention_first)
        app.wait_for_texts(GENERAL, count)
    wait_until(lambda: not app.unacknowledged)

    assert f"agent:desk:discord:channel:{thread.id}" in house.final_sessions()
    assert [shown.text for shown in app.shown(GENERAL)] == ["office"] * 2
    assert len(house.model.requests) == 6


def test_telegram_bindings_beside_a_discord_bot_that_lacks_its_intent(house):
    home, shop = house.telegram.add_bot("home_bot"), house.telegram.add_bot("shop_bot")
    barred, forum = house.discord.add_bot("barred"), -1001000000001
    barred.may_read_content = False
    logins = {"default": {"botToken": home.token}, "shop": {"botToken": shop.token}}
    groups = {str(forum): {"requireMention": False}}
    gateway = house.start(
        agents=agents("sales", "club"),
        bindings=[
            binding("sales", "telegram", peer={"kind": "dm", "id": "1001"}),
            binding("sales", "telegram", peer={"kind": "direct", "id": "1002"}),
            binding("club", "telegram", peer={"kind": "group", "id": str(forum)}),
        ],
        channels={
            "telegram": {"allowFrom": [1001, 1002], "groups": groups, "accounts": logins},
            "discord": {"token": barred.token},
        },
    )
    house.model.respond = lambda asked: asked.model
    gateway.wait_for_log("discord/default has stopped: Discord refuses this bot the Message Content intent")

    def ask(bot, user):
        return house.answer(lambda: bot.texts(user), lambda: bot.dm(user, "hi"))

    # A binding with no accountId covers the default account alone.
    assert [ask(home, 1001), ask(home, 1002), ask(shop, 1001)] == ["sales", "sales", "main"]
    home.group(forum, 1001, "hi", topic=7)
    assert home.wait_for_texts(forum) == ["club"]
    assert str(home.calls_to("sendMessage")[-1].params["message_thread_id"]) == "7"

    assert f"agent:club:telegram:group:{forum}:topic:7" in house.final_sessions()
    assert barred.logins == [IDENTIFY]


def test_a_second_server_of_the_same_name_is_refused(house):
    discord = house.discord
    bot, ann = discord.add_bot("home_bot"), discord.add_user("ann")
    first, second = (discord.add_guild("Book Club", bot).add_channel("general") for _ in range(2))
    gateway = house.start(
        agents=agents(), channels={"discord": {"token": bot.token, "guilds": {"book-club": {}}}}
    )
    bot.wait_until_online()
    house.answer(lambda: first.texts(bot), lambda: first.say(ann, f"{bot.mention} hi"))
    second.say(ann, f"{bot.mention} hi")
    gateway.wait_for_log("dropped a message")
    why = " ".join(gateway.cli("why").stdout.split())
    assert 'the name "book-club" stands for the server' in why
    assert "list it by that id" in why
    assert (second.texts(bot), len(house.model.requests)) == ([], 1)

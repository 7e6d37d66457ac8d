"""`clawtrio why` and `clawtrio queue`."""

from clawtrio.runtime.queue.transaction import TOO_MANY
from tests.system.e2e.chats import Chat, do, echo, obey, wait_until_nothing_is_owed


def steps(gateway, *filters):
    (story,) = gateway.cli_json("why", "-n", 1, *filters)["messages"]
    return [(step["step"], step["setting"]) for step in story["steps"]]


def test_each_step_is_shown_and_a_drop_names_its_setting_and_keeps_no_text(gateway, bot, model):
    model.respond = obey
    bot.fail("sendMessage", 502)
    gateway.start(
        bindings=[
            {"agentId": "work", "match": {"channel": "telegram", "peer": {"kind": "dm", "id": "1001"}}}
        ],
        channels={"telegram": {"dmPolicy": "allowlist", "groupPolicy": "open", "streamMode": "off"}},
    )
    Chat(bot, 1001).ask(do("read", path="absent"))
    bot.dm(666, "a stranger's canary")
    Chat(bot, -5).write("talk among ourselves", sender=1002)
    model.script("NO_REPLY")
    Chat(bot, 1002).write("thanks")
    wait_until_nothing_is_owed(gateway, bot)

    assert steps(gateway, "--sender", " Telegram:1001") == [
        ("admitted", "channels.telegram.allowFrom"),
        ("routed", "bindings[0]"),
        *[(step, None) for step in ("queued", "started", "model", "tool", "tool", "model", "answered")],
        *[(step, None) for step in ("retried", "sent")],
    ]
    assert steps(gateway, "--sender", 666) == [("dropped", "channels.telegram.allowFrom")]
    assert steps(gateway, "--chat=-5")[-1] == ("dropped", "channels.telegram.groups.*.requireMention")
    assert steps(gateway, "--chat", 1002)[-1] == ("silent", None)

    gateway.stop()
    shown = gateway.cli("why").stdout
    for words in ("from 1001", "to agent:work:main", "read failed", "the sender 666 is not listed"):
        assert words in shown
    assert not any(b"canary" in path.read_bytes() for path in gateway.state.glob("journal.sqlite3*"))
    assert "No message on record matches" in gateway.cli("why", "--agent", "nobody").stdout


def test_parked_work_is_listed_retried_and_dropped_with_or_without_a_gateway(gateway, bot, model):
    model.respond = echo
    chat = Chat(bot, 1001)
    gateway.start(channels={"telegram": {"streamMode": "off"}}, messages={"queue": {"cap": 1, "drop": "new"}})
    go_on = chat.begin_slow_turn(model, "one")
    for text in ("two", "three", "four", "five"):
        chat.write(text)
    chat.wait_for_alerts("parked")
    bot.fail("sendMessage", 403, "bot was blocked by the user")
    go_on.set()
    wait_until_nothing_is_owed(gateway, bot)
    ids = {item["text"]: item["id"] for item in gateway.cli_json("queue", "list")["parked"]}
    assert (set(ids), chat.texts) == ({"re: one", "three", "four", "five"}, [TOO_MANY, "re: two"])
    assert "bot was blocked" in gateway.cli("queue").stdout

    mistyped = gateway.cli("queue", "drop", ids["three"], "m0")
    assert (mistyped.returncode, "Nothing is parked as m0" in mistyped.stderr) == (1, True)
    assert gateway.cli_json("queue", "retry", ids["re: one"], ids["three"].upper())["gatewayRunning"]
    assert chat.wait_for("re: three") == [TOO_MANY, "re: two", "re: one", "re: three"]
    # The ids are those of this state directory, so its gateway is asked and never the config's remote one.
    gateway.configure(gateway={"mode": "remote"})
    gateway.cli_json("queue", "drop", ids["four"])
    gateway.configure(gateway={"mode": "local"})

    gateway.stop()
    assert gateway.cli_json("queue", "retry", "--all") == {"ids": [ids["five"]], "gatewayRunning": False}
    gateway.start()
    wait_until_nothing_is_owed(gateway, bot)
    assert (chat.texts[4:], gateway.cli_json("queue")["parked"]) == (["re: five"], [])


def test_before_the_first_start_there_is_nothing_to_show_and_nothing_is_created(gateway):
    gateway.configure()
    assert gateway.cli_json("why")["messages"] == []
    assert gateway.cli_json("usage")["total"]["calls"] == 0
    assert gateway.cli_json("queue")["parked"] == []
    assert "--all" in gateway.cli("queue", "drop").stderr
    assert "between 1 and 400" in gateway.cli("usage", "--days", 10**9).stderr
    assert not (gateway.state / "journal.sqlite3").exists()

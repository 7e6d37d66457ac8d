"""State in which two people shared one session and one workspace, as they did before there were roles."""

import json
import re
import threading

import pytest

from tests.fakes.model import Reply
from tests.fakes.telegram import user
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, do, obey, query, wait_until_nothing_is_owed

TWO_OWNERS = {name: {"role": "owner", "ids": [f"telegram:{name}"]} for name in ("1001", "1002")}


def forget_the_household(gateway):
    """Leave only what a version without roles stored."""
    gateway.kill()
    (gateway.state / "people.json").unlink()
    query(gateway, "DELETE FROM marks WHERE name LIKE 'people/%'")
    for file in gateway.state.glob("agents/*/sessions/*.jsonl"):
        file.write_text(re.sub(r',"home":"[^"]*"(?=[,}])', "", file.read_text()))
    jobs = gateway.state / "cron/jobs.json"
    if jobs.exists():
        stored = json.loads(jobs.read_bytes())
        for job in stored["jobs"]:
            del job["creator"]["rights"]["home"]
        jobs.write_text(json.dumps(stored))
    gateway.config.pop("people", None)
    gateway.config["session"].pop("dmScope", None)


def test_the_holder_keeps_what_was_shared_and_the_other_gets_their_job_and_message(gateway, bot, model):
    holder, other = Chat(bot, 1001), Chat(bot, 1002)
    model.respond = obey
    gateway.start(people=TWO_OWNERS, session={"dmScope": "main"})
    holder.ask(do("write", path="MEMORY.md", content="the code is 4711"))
    other.ask(do("cron", action="add", at="10h", text="water the plants"))
    holder.begin_slow_turn(model)
    other.write("waiting")
    assert "1 waiting" in other.ask("/status")
    forget_the_household(gateway)

    for _ in range(2):
        gateway.start()
        wait_until_nothing_is_owed(gateway, bot)
        gateway.stop()
    gateway.start()
    assert [sum("Other people wrote there" in text for text in c.texts) for c in (holder, other)] == [1, 0]
    (waiting,) = (asked for asked in model.requests if "waiting" in asked.user_text)
    assert "4711" not in waiting.all_text and "heard: waiting" in other.texts[-1]
    assert "4711" in holder.ask(do("read", path="MEMORY.md"))
    assert "4711" not in other.ask(do("read", path=str(gateway.home / "clawd/MEMORY.md")))
    assert "plants" not in holder.ask(do("cron", action="list"))
    assert "water the" not in holder.ask(do("memory_search", query="plants"))
    assert "water the" in other.ask(do("memory_search", query="plants"))
    assert "plants" in other.ask(do("cron", action="list"))
    with gateway.api() as api:
        count = len(other.texts)
        api.call("cron.run", {"id": api.call("cron.list")["jobs"][0]["id"], "mode": "force"})
    assert "plants" in bot.wait_for_texts(other.id, count + 1)[-1]
    assert "4711" not in model.requests[-1].all_text


def test_a_person_alone_notices_nothing_and_keeps_their_turns(gateway, bot, model):
    chat = Chat(bot, 1001)
    model.respond = obey
    gateway.start(channels={"telegram": {"allowFrom": [1001]}})
    chat.ask(do("write", path="MEMORY.md", content="the code is 4711"))
    wait_until_nothing_is_owed(gateway, bot)
    forget_the_household(gateway)

    gateway.start()
    assert "4711" in chat.ask(do("exec", command="cat MEMORY.md ~/.clawdbot/clawdbot.json"))
    assert "botToken" in chat.texts[-1] and len(chat.texts) == 2
    assert "MEMORY.md" in model.requests[-1].messages[0].text

    # What they said stays theirs when the agent is handed over, also with no gateway running.
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    gateway.configure(channels={"telegram": {"allowFrom": [1001, 1002]}})
    assert gateway.cli("people", "hold", "telegram:1002", "main", "--yes").returncode == 0
    gateway.start()
    assert "conversations/" not in Chat(bot, 1002).ask(do("memory_search", query="write content code"))
    assert "botToken" not in model.requests[-1].all_text
    assert "conversations/" in chat.ask(do("memory_search", query="write content code"))


@pytest.mark.parametrize("also_directly", [False, True])
def test_an_old_turn_is_not_given_away_because_its_writer_was_also_in_a_group(
    gateway, bot, model, also_directly
):
    owner = Chat(bot, 1001)
    model.respond = obey
    gateway.start(people=TWO_OWNERS, session={"dmScope": "main"})
    owner.ask("the quince is ripe")
    Chat(bot, -5).ask("@home_bot hello", sender=1002)
    if also_directly:
        Chat(bot, 1002).ask("the quince is my secret")
    wait_until_nothing_is_owed(gateway, bot)
    forget_the_household(gateway)
    # The journal keeps a message's chat for 30 days.
    query(gateway, "DELETE FROM finished")

    gateway.start(channels={"telegram": {"allowFrom": [1001]}})
    wait_until_nothing_is_owed(gateway, bot)
    with gateway.api() as api:
        found = json.dumps(api.call("memory.search", {"query": "quince"})["results"])
    assert ("is ripe" in found, "secret" in found) == (not also_directly, False)


def test_notes_from_before_two_ids_were_linked_are_still_found(gateway, bot, model):
    model.respond = obey
    gateway.start()
    Chat(bot, 1001).ask("hello")
    Chat(bot, 1002).ask(do("write", path="MEMORY.md", content="the code is 4711"))
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    gateway.start(people={"both": {"ids": ["telegram:1001", "telegram:1002"]}})
    found = json.loads(Chat(bot, 1001).ask(do("memory_search", query="code")))
    assert "4711" in Chat(bot, 1002).ask(do("read", path=found["results"][0]["path"]))


def test_an_owner_who_wrote_before_the_upgrade_is_not_replaced_by_a_later_list(gateway, bot, model):
    (store := gateway.state / "credentials/telegram-allowFrom.json").parent.mkdir(parents=True)
    store.write_text('{"version": 1, "allowFrom": ["1001"]}')
    gateway.start(channels={"telegram": {"allowFrom": []}})
    Chat(bot, 1001).ask("the code is 4711")
    wait_until_nothing_is_owed(gateway, bot)
    forget_the_household(gateway)
    gateway.start().stop()

    gateway.start(channels={"telegram": {"allowFrom": [1002]}})
    assert "(member)" in Chat(bot, 1002).ask("/whoami")
    assert "User1001 (owner)" in Chat(bot, 1001).ask("/whoami")


def test_someone_listed_by_user_name_is_known_before_they_write_again(gateway, bot, model):
    gateway.start(channels={"telegram": {"allowFrom": ["@first_one", 1002]}})
    bot.dm(user(1001, username="first_one"), "the code is 4711")
    wait_until_nothing_is_owed(gateway, bot)
    forget_the_household(gateway)

    gateway.start()
    assert gateway.cli_json("people", "list")["owner"] == "telegram:1001"


def test_a_report_follows_its_person_out_of_a_main_session_that_was_handed_over(gateway, bot, model):
    first, second, go_on = Chat(bot, 1001), Chat(bot, 1002), threading.Event()
    model.respond = lambda asked: (
        Reply("found", hold=go_on) if "sub-agent with" in asked.system else obey(asked)
    )
    gateway.start()
    first.ask(do("sessions_spawn", task="look"))
    assert gateway.cli("people", "hold", "telegram:1002", "main", "--yes").returncode == 0
    second.ask("the code is 4711")
    go_on.set()
    assert "found" in bot.wait_for_texts(first.id, 2)[1]
    assert "4711" not in model.requests[-1].all_text


def test_what_waited_for_a_holder_who_has_left_does_not_go_to_the_next_one(gateway, bot, model):
    model.respond = obey
    gateway.start()
    with gateway.api() as api:
        api.call("people.hold", {"person": "telegram:1002", "agentId": "main"})
        Chat(bot, 1002).ask("hello")
        Chat(bot, 1001).ask("hello")
        wait_until_nothing_is_owed(gateway, bot)
        api.call("system-event", {"text": "the code is 4711"})
        api.call("people.remove", {"person": "telegram:1002"})
        api.call("people.hold", {"person": "telegram:1001", "agentId": "main"})
    Chat(bot, 1001).ask("anything new?")
    assert "4711" not in model.requests[-1].all_text


def test_the_apis_job_on_a_members_agent_has_only_the_members_rights(gateway, bot, model):
    model.respond = obey
    peer = {"channel": "telegram", "peer": {"kind": "dm", "id": "1002"}}
    gateway.start(bindings=[{"agentId": "theirs", "match": peer}])
    (secret := gateway.home / "secret.txt").write_text("4711")
    order = "\n" + do("read", path=str(secret))
    job = gateway.cli_json(
        "cron", "add", "--name", "n", "--at", "10h", "--agent", "theirs", "--message", f"go{order}"
    )
    with gateway.api() as api:
        api.call("cron.run", {"id": job["id"], "mode": "force"})
    assert "private" in model.wait_for_requests(2)[1].messages[-1].text


def test_a_waiting_message_leaves_a_group_that_someone_has_since_declared_their_own(gateway, bot, model):
    group = Chat(bot, -5)
    gateway.start()
    group.begin_slow_turn(model, "@home_bot the code is 4711")
    group.write("@home_bot waiting", sender=1002)
    wait_until(lambda: len(query(gateway, "SELECT 1 FROM inbox WHERE state = 'queued'")) == 2)
    gateway.kill()

    gateway.start(people={"first": {"ids": ["telegram:1001"], "groups": ["telegram:-5"]}})
    wait_until_nothing_is_owed(gateway, bot)
    (waiting,) = (asked for asked in model.requests if "waiting" in asked.user_text)
    assert "4711" not in waiting.all_text

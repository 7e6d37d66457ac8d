"""The state that each release wrote opens whole, and Clawdbot can take over from us."""

import json
import shutil

import pytest

from clawtrio import __version__
from clawtrio.backup.moving import PathRewriter
from clawtrio.journal import marks, schema, trace, usage
from tests.support.clawdbot import OFFLINE, Clawdbot
from tests.support.cli import write_config
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, do, echo, obey, wait_until_nothing_is_owed
from tests.system.storage.write_state import DATA, HOME, MODEL_KEY, Household

LOOPBACK_ONLY = (
    "data:text/javascript,const real=fetch;globalThis.fetch=async(to,...more)=>{"
    "if(!String(to.url||to).startsWith('http://127.0.0.1:'))throw new Error('offline');"
    "return real(to,...more)}"
)


def test_this_version_has_left_its_state():
    assert (DATA / f"state-{__version__}").is_dir(), "run `python -m tests.system.storage.write_state`"


@pytest.mark.parametrize("written", sorted(DATA.glob("state-*")), ids=lambda path: path.name)
def test_the_state_of_a_release_opens_whole(written, tmp_path, model, telegram):
    state = shutil.copytree(written, tmp_path / ".clawdbot")
    with schema.changing(state) as db:
        assert marks.get(db, "cursor/telegram/default").startswith(("100:", "100@"))
        assert {spend.agent_id for spend in usage.since(db, "")} == {"main", "work"}
        assert [step.step for step in trace.latest(db, 1, senders=["1003"])[0].steps][-1] == "parked"
    PathRewriter({HOME: str(tmp_path)}).in_journal(schema.journal_path(state))
    model.respond = echo
    bot = telegram.add_bot(token="200:second-bot")
    home, work, blocked, guest = (Chat(bot, number) for number in (1001, 1002, 1003, 2001))
    for chat in (home, work, blocked, guest):
        chat.write("hello")

    with Household(tmp_path, model, telegram, bot) as gateway:
        gateway.config = json.loads((state / "clawdbot.json").read_text())
        gateway.start()
        resumed, waiting, _ = work.wait_for("re: hello")
        # How late they are depends on the day of the test. The resumed turn ends in a note with no words.
        assert resumed.startswith("re:") and waiting.startswith("re: waiting")
        assert any("interrupted" in asked.all_text for asked in model.requests)
        for chat in (home, blocked, guest):
            chat.wait_for("re: hello")
        assert bot.shown(1001)[0].file.content == b"tulips"
        assert {asked.key for asked in model.requests} == {MODEL_KEY}
        for earlier in ("the budget is 40", "tulips"):
            assert any(earlier in asked.all_text for asked in model.requests)
        with gateway.api() as api:
            (job,) = api.call("cron.list", {"includeDisabled": True})["jobs"]
            assert job["state"]["lastStatus"] == "ok"
            assert [run["status"] for run in api.call("cron.runs", {"id": job["id"]})["entries"]] == ["ok"]
            assert len(api.call("device.pair.list")["paired"]) >= 1
            sessions = {each["key"]: each for each in api.call("sessions.list")["sessions"]}
            assert sessions["agent:work:telegram:dm:1002"]["thinkingLevel"] == "low"
            api.call("queue.retry", {"all": True})
        wait_until(lambda: any("parked" in text for text in blocked.texts))
    assert not any(word in gateway.log for word in ("WARNING", "ERROR", "Traceback"))
    assert not [*state.rglob("*.damaged-*"), *state.rglob("*.torn")]


@pytest.mark.heavy
def test_clawdbot_continues_our_session_and_we_continue_after_it(gateway, bot, model):
    chat = Chat(bot, 1001)
    gateway.start()
    model.respond = obey
    chat.ask(do("write", path="list.txt", content="tulips"))
    model.script("Noted by clawtrio.")
    chat.ask("The code word is heron.")
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    (transcript,) = (gateway.state / "agents/main/sessions").glob("*.jsonl")

    theirs = Clawdbot(gateway.home, gateway)
    shared = {section: gateway.config[section] for section in ("models", "session")}
    shared["agents"] = {"defaults": {"model": {"primary": "fake/small"}}}
    write_config(gateway.home, shared | {"plugins": {"enabled": False}, "update": {"checkOnStart": False}})
    theirs.command = [word.replace(OFFLINE, LOOPBACK_ONLY) for word in theirs.command]
    model.script("Noted by Clawdbot.")
    theirs.run("agent", "--local", "--agent", "main", "--message", "And the second is otter.")

    asked = model.requests[-1]
    assert [turn.role for turn in asked.messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
        "user",
    ]
    assert all(text in asked.all_text for text in ("heron", "Noted by clawtrio.", "otter"))
    assert "Noted by Clawdbot." in transcript.read_text()

    gateway.start()
    chat.ask("Which were they?")
    assert all(text in model.requests[-1].all_text for text in ("heron", "otter", "Noted by Clawdbot."))

"""Whatever the gateway has promised to anyone would survive a power cut at that very moment."""

import shutil
import subprocess
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from unittest.mock import patch

import pytest

from tests.fakes.model import FakeModel
from tests.support.cli import COMMAND
from tests.support.gateway import Gateway, wait_until
from tests.support.services import require
from tests.system.e2e.chats import Chat, do, obey, query, wait_until_nothing_is_owed
from tests.system.storage.disks import wrapper
from tests.system.storage.power_cut import STRACE, moment_of, read_calls, surviving

JOURNAL = "journal.sqlite3-wal"
# The words that make each promise, the call that says them, and what must then be in which file.
PROMISES = {
    "Slack's acknowledgement": (["envelope_id"], "sendto", JOURNAL, "by-slack"),
    "WhatsApp's release": (["Committed"], "write", JOURNAL, "by-whatsapp"),
    "WhatsApp's only copy": (["Batch", "by-whatsapp"], "write", "events.db-wal", "by-whatsapp"),
    "a webhook's 202": (["HTTP/1.1 202"], "sendto", JOURNAL, "by-hook"),
    "the API's acceptance": (['"accepted"'], "sendto", JOURNAL, "by-api"),
    "a new job": (['"res"', "by-cron"], "sendto", "jobs.json", "by-cron"),
    "a reply": (["Send", "heard: by-whatsapp"], "write", JOURNAL, "heard: by-whatsapp"),
    "a tool's call": (["touch by-tool"], "execve", JOURNAL, '"arguments":{"command":"touch by-tool"'),
    "a reply's line in its transcript": (
        ["Send", "heard: by-whatsapp"],
        "write",
        JOURNAL,
        '"home":"whatsapp:',
    ),
    "a tool's pin": (["touch by-tool"], "execve", JOURNAL, '"entry_id"'),
}


class Traced:
    """One run of the gateway under strace."""

    def __init__(self, gateway):
        works = shutil.which("strace") and not subprocess.run([*STRACE, "-o/dev/null", "true"]).returncode
        require(works, "strace")
        self.gateway, self.trace = gateway, gateway.home / "trace"
        # Bytecode that Python writes holds the words that the tests look for.
        gateway.env["PYTHONDONTWRITEBYTECODE"] = "1"
        gateway.configure()
        self.existing = set(gateway.home.rglob("*"))
        command = wrapper(gateway.home / "traced", *STRACE, f"-o{self.trace}", COMMAND)
        with patch("tests.support.gateway.COMMAND", command):
            gateway.start()

    def finish(self):
        self.gateway.stop()
        end = f"{self.gateway.process.pid:<5} +++ exited"
        wait_until(lambda: end in self.trace.read_text(), what="the end of the trace")
        self.calls = list(read_calls(self.trace.read_text()))
        return self

    def keeps(self, words, name, file, content, ignoring=lambda path: False):
        """`ignoring` picks the files and folders whose syncs do not count."""
        calls = [call for call in self.calls if not ("sync" in call.name and ignoring(call.path))]
        left = surviving(calls, moment_of(calls, *words, name=name), self.existing)
        return any(path.match(file) and content.encode() in held for path, held in left.items())


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The gateway makes its state directory too, two folders deep."""
    home = tmp_path_factory.mktemp("home")
    with ExitStack() as stack:
        model = stack.enter_context(FakeModel(obey))
        telegram, *others = drivers = [
            import_module(f"tests.channels.contract.{name}_driver").Driver(stack, home)
            for name in ("telegram", "slack", "whatsapp")
        ]
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
            "session": {"dmScope": "per-channel-peer"},
            "tools": {"exec": {"security": "full", "ask": "off"}},
            "gateway": {"auth": {"token": "api-token"}},
            "hooks": {"enabled": True, "token": "hook-token"},
            "channels": {driver.channel: driver.section() for driver in drivers},
        }
        gateway = stack.enter_context(Gateway(home, config))
        gateway.env |= others[1].environment() | {
            "CLAWDBOT_STATE_DIR": str(home / "new/state"),
            "CLAWDBOT_CONFIG_PATH": str(gateway.state / "clawdbot.json"),
        }
        run = Traced(gateway)
        for driver in drivers:
            gateway.wait_for_log(f"{driver.channel}/default is connected", 60)
            wait_until(driver.is_listening)
            tool = f"\n{do('exec', command='touch by-tool')}" if driver is telegram else ""
            posted = driver.dm(f"by-{driver.channel}{tool}")
            wait_until(partial(is_answered, driver, posted), 60)
        gateway.http("POST", "/hooks/agent", {"message": "by-hook"}, {"Authorization": "Bearer hook-token"})
        with gateway.api() as api:
            api.call("agent", {"message": "by-api", "idempotencyKey": "1", "sessionKey": "main"})
            job = {"kind": "agentTurn", "message": "by-cron"}
            api.call(
                "cron.add", {"name": "j", "schedule": {"kind": "every", "everyMs": 10**9}, "payload": job}
            )
        run.finish()
        run.promises = PROMISES | {
            "Telegram's offset": ([confirming(telegram.bot)], "sendto", JOURNAL, "by-telegram")
        }
        return run


def is_answered(driver, posted):
    """The owner's chat also gets questions about the other channels' people, which are no answer."""
    answers = [each for each in driver.shown(posted.chat_id) if "Is this you?" not in each.text]
    return answers and driver.is_acknowledged(posted)


def confirming(bot):
    """How the poll reads that makes Telegram forget the first message."""
    return next(
        f'"offset":{call.params["offset"]}' for call in bot.calls_to("getUpdates") if call.params["offset"]
    )


def test_all_that_is_promised_has_been_synced(first_run):
    assert [name for name, promise in first_run.promises.items() if not first_run.keeps(*promise)] == []


def test_the_check_misses_each_sync_that_is_taken_away(first_run):
    def broken_without(*patterns):
        def ignoring(path):
            return any(map(path.match, patterns))

        return {
            name for name, promise in first_run.promises.items() if not first_run.keeps(*promise, ignoring)
        }

    assert broken_without("*.jsonl") == set()
    assert broken_without("cron") == broken_without(".jobs.json.*") == {"a new job"}
    assert broken_without("events.db-wal") == {"WhatsApp's only copy"}
    assert broken_without(JOURNAL) == {
        name for name, promise in first_run.promises.items() if JOURNAL in promise
    }
    assert broken_without("new") == first_run.promises.keys() - {"WhatsApp's only copy"}


def test_a_gateway_that_skips_its_fsync_is_caught(gateway, bot, model):
    (gateway.home / "sitecustomize.py").write_text(
        "from clawtrio.journal.database import Journal\nJournal.commit = Journal.run\n"
    )
    gateway.env["PYTHONPATH"] = str(gateway.home)
    model.respond = obey
    run = Traced(gateway)
    Chat(bot, 1001).ask("by-telegram")
    bot.wait_for_poll()
    assert not run.finish().keeps([confirming(bot)], "sendto", JOURNAL, "by-telegram")


def test_a_start_syncs_what_a_killed_gateway_wrote_before_it_acknowledges_that(gateway, bot, model):
    model.respond = obey
    gateway.start()
    bot.wait_for_poll()
    with bot.hold("getUpdates", when=lambda params: params["offset"]) as confirmation:
        Chat(bot, 1001).ask("one")
        confirmation.wait()
        gateway.kill()
        confirmation.release(proceed=False)
    run = Traced(gateway)
    bot.wait_for_poll()
    calls = run.finish().calls
    synced = [call.ended for call in calls if "sync" in call.name and call.path.name == JOURNAL]
    assert min(synced) < moment_of(calls, "getUpdates")


def test_a_turn_waits_for_two_syncs_and_each_tool_for_one(gateway, bot, model):
    model.respond = obey
    run, chat = Traced(gateway), Chat(bot, 1001)
    for text in "settles the household", "by-plain", f"by-tool\n{do('read', path='AGENTS.md', limit=1)}":
        chat.ask(text)
        wait_until_nothing_is_owed(gateway, bot)
    calls = run.finish().calls
    syncs = [call.began for call in calls if "sync" in call.name and call.path.name == JOURNAL]

    def waited_for(word, *reply):
        accepted = min(
            call.began for call in calls if call.name == "pwrite64" and word.encode() in call.texts[0]
        )
        return sum(accepted < moment < moment_of(calls, *reply) for moment in syncs)

    assert waited_for("by-plain", "sendMessage", "heard: by-plain") == 2
    assert waited_for("by-tool", "sendMessage", "<pre>") == 3


def test_a_cut_that_spares_only_the_journal_loses_no_history_and_repeats_no_tool(gateway, bot, model):
    model.respond = obey
    gateway.start(tools={"exec": {"security": "full", "ask": "off"}})
    chat, ran = Chat(bot, 1001), gateway.home / "ran"
    chat.ask("the boiler code is 4711")
    chat.write(do("exec", command=f"echo once >> {ran}; sleep 600"))
    wait_until(lambda: ran.exists() and ran.read_text())
    gateway.kill()
    (transcript,) = gateway.state.glob("agents/main/sessions/*.jsonl")
    # On a very slow machine, the file may have been synced by now.
    if query(gateway, "SELECT 1 FROM unsynced WHERE start = 0"):
        transcript.unlink()

    gateway.start()
    wait_until_nothing_is_owed(gateway, bot)
    assert "was not run again" in chat.texts[-1]
    assert ran.read_text() == "once\n"
    history = [message.role for message in model.requests[-1].messages if "boiler code" in message.text]
    assert history == ["user", "assistant"]
    gateway.stop()
    assert query(gateway, "SELECT count(*) FROM unsynced") == [(0,)]


def test_a_deleted_session_does_not_come_back_from_the_journal_or_the_mirror(gateway, bot, model):
    model.respond = obey
    gateway.start(session={"dmScope": "per-channel-peer"})
    Chat(bot, 1001).ask("the boiler code is 4711")
    Chat(bot, 1002).ask("hello")
    wait_until_nothing_is_owed(gateway, bot)
    (deleted,), (unlisted,) = query(gateway, "SELECT key FROM sessions ORDER BY key")
    with gateway.api() as api:
        api.call("sessions.delete", {"key": deleted})
        api.call("sessions.delete", {"key": unlisted, "deleteTranscript": False})
    gateway.kill()
    assert gateway.cli_json("journal", "rebuild")["sessions"] == 0
    gateway.start()
    assert [
        path for path in gateway.state.rglob("*") if path.is_file() and b"boiler code" in path.read_bytes()
    ] == []

"""Through the installed command: after an import, the next message continues its conversation."""

import json
import re

import pytest

from tests.fakes.model import Call, FakeModel, Reply
from tests.importing.record import FORUM, HOME_BOT, PHOTO, WORK_BOT
from tests.importing.record_onboarded import ANTHROPIC_KEY, CUSTOM_KEY
from tests.importing.states import FILES, ONBOARDED, TWO_BOTS, TWO_PEOPLE, State, fingerprint
from tests.support.gateway import Gateway

KEY = "sk-made-up-main-0000"


class Imported(Gateway):
    """Its config is the imported one."""

    def __init__(self, home, state, model, telegram):
        super().__init__(home, {})
        providers = {
            name: {"baseUrl": re.sub(r"http://[^/]+", model.url, provider["baseUrl"])}
            for name, provider in state.config["models"]["providers"].items()
        }
        state.configure(
            gateway={"port": self.port},
            models={"providers": providers},
            channels={"telegram": {"apiRoot": telegram.url}},
            messages={"queue": {"debounceMs": 0}, "inbound": {"debounceMs": 0}},
        )
        self.model = model

    def configure(self):
        return self

    def ask(self, bot, chat, text, sender=1001, **fields):
        """The model's last request, once its answer is in the chat."""
        bot.dm(chat, text) if chat > 0 else bot.group(chat, sender, text, **fields)
        bot.server.wait_for(lambda: f"heard {text}" in bot.texts(chat))
        return next(each for each in reversed(self.model.requests) if text in each.user_text)


def marks(asked):
    return set(re.findall(r"\bM\d+\b|SUMMARY", " ".join(turn.text for turn in asked.messages)))


@pytest.fixture
def model():
    def respond(asked):
        return "heard " + (re.findall(r"Q\d", asked.user_text) or ["a job"])[-1]

    with FakeModel(respond, keys=[KEY]) as server:
        yield server


@pytest.mark.parametrize("name", [TWO_BOTS, FILES])
def test_each_chat_of_each_bot_goes_on_where_it_was(tmp_path, model, telegram, name):
    state = State(tmp_path, name)
    home, work = telegram.add_bot("home_bot", HOME_BOT), telegram.add_bot("work_bot", WORK_BOT)
    # OpenClaw had answered this update, and stopped before a poll confirmed it.
    work.dm(1001, "Q0")
    home.next_update_id = work.next_update_id = 600
    with Imported(tmp_path, state, model, telegram) as gateway:
        before = fingerprint(state.folder, times=True)
        report = gateway.cli_json("import", "openclaw", "--yes")
        assert KEY not in json.dumps(report) and HOME_BOT not in json.dumps(report)
        gateway.start()

        # The state with two bots has no `dmScope`, so OpenClaw had one conversation for both people.
        first = gateway.ask(home, 1001, "Q1")
        assert marks(first) == {"M2", "M3"}
        photo = re.search(r"attached: (\S+)\]", first.all_text)[1]
        assert photo.startswith(str(gateway.state)) and (tmp_path / photo).read_bytes() == PHOTO
        written = " ".join(
            turn.text for turn in gateway.ask(home, 1002, "Q2").messages if turn.role == "user"
        )
        assert re.findall(r"\bM\d+\b", written) == ["M9"]
        assert marks(gateway.ask(home, FORUM, "Q3", topic=7)) == {"M4"}
        assert marks(gateway.ask(home, FORUM, "Q4", topic=9)) == {"M5"}
        at_work = gateway.ask(work, 1001, "Q5")
        assert marks(at_work) - {"SUMMARY"} == {"M6", "M7", "M8"}
        assert ("SUMMARY" in marks(at_work)) == (name == TWO_BOTS)

        # What was said before `/new` is history, for the one who said it.
        for person, question in ((1001, "Q6"), (1002, "Q7")):
            model.script(Reply(calls=[Call("memory_search", {"query": "spare key"})]))
            assert ("blue pot" in gateway.ask(home, person, question).messages[-1].text) == (person == 1001)

        jobs = {job["name"]: job for job in gateway.cli_json("cron", "list", "--all")["jobs"]}
        assert {name: job["enabled"] for name, job in jobs.items()} == {"Brief": True, "Once": False}
        assert not any("Q0" in each.all_text or "M11 Once" in each.user_text for each in model.requests)
        assert {each.key for each in model.requests} == {KEY} and not model.refused
    assert fingerprint(state.folder, times=True) == before


def test_a_state_that_openclaw_set_up_itself_and_was_killed_in(tmp_path, model, telegram):
    state, model.keys = State(tmp_path, ONBOARDED), [CUSTOM_KEY, ANTHROPIC_KEY]
    home, work = telegram.add_bot("home_bot", HOME_BOT), telegram.add_bot("work_bot", WORK_BOT)
    home.next_update_id = work.next_update_id = 600
    home.join(1001)
    with Imported(tmp_path, state, model, telegram) as gateway:
        report = json.dumps(gateway.cli_json("import", "openclaw", "--yes"))
        assert not any(each in report for each in (CUSTOM_KEY, ANTHROPIC_KEY, WORK_BOT, "heartbeat.agentId"))
        assert "was writing in agent:robby:telegram:default:dm:1001" in report
        state.folder.rename(tmp_path / "gone")
        gateway.start()

        # Telegram has forgotten M12, and M11 was in a turn.
        home.wait_for_texts(1001, 1)
        assert marks(model.requests[0]) == {"M3", "M11", "M12"}
        at_work = gateway.ask(work, 1001, "Q1")
        assert (marks(at_work), at_work.key) == ({"M4"}, ANTHROPIC_KEY)
        assert marks(gateway.ask(home, 1003, "Q2")) == {"M5", "M8"}
        assert marks(gateway.ask(home, FORUM, "Q3", topic=9)) == {"M6"}
        in_kitchen = gateway.ask(home, FORUM, "Q4", topic=7)
        assert marks(in_kitchen) == {"M7", "M9"} and "You work in workspace-kitchen" in in_kitchen.system

        jobs = {job["name"]: job["id"] for job in gateway.cli_json("cron", "list")["jobs"]}
        home.join(1002)
        for name, bot, chat in (("Asked8", home, 1002), ("Asked9", home, FORUM), ("Alone", work, 1001)):
            model.script(f"Did {name}")
            gateway.cli_json("cron", "run", jobs.pop(name), "--force")
            bot.server.wait_for(lambda: f"Did {name}" in bot.texts(chat))  # noqa: B023
            assert "web_fetch" in model.requests[-1].tools
        assert not jobs and not model.refused and not list(gateway.state.glob("backlog/*/*"))
        assert len(home.texts(1001)) == 1


def test_a_second_import_keeps_what_was_said_since(tmp_path, model, telegram):
    state = State(tmp_path, TWO_PEOPLE)
    bot = telegram.add_bot("home_bot", state.config["channels"]["telegram"]["botToken"])
    bot.join(1001)
    with Imported(tmp_path, state, model, telegram) as gateway:
        gateway.cli("import", "openclaw", stdin="yes\n")
        gateway.start()
        first = gateway.ask(bot, 1001, "Q1")
        assert "Müsli" in first.all_text and marks(first) == {"M1", "M3"}
        # The agent `work` has a key of its own, but the provider's `apiKey` named the first agent's profile.
        assert "Müsli" not in gateway.ask(bot, -1005001, "Q2").all_text
        assert "A gateway is running" in gateway.cli("import", "openclaw", "--yes").stderr
        gateway.stop()

        assert gateway.cli_json("import", "openclaw", "--yes")["again"]
        gateway.start()
        again = gateway.ask(bot, 1001, "Q3")
        assert "Müsli" in again.all_text and "heard Q1" in again.all_text
        assert not {"M1", "M3"} & marks(gateway.ask(bot, 1002, "Q4"))
        assert not model.refused and bot.texts(1001).count("heard a job") <= 1

"""`python -m bench jobs` passes what was done, and fails a wrong time, an extra change and a lie."""

import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bench.__main__ import main
from bench.jobs import cases
from bench.jobs.cases import Case
from bench.jobs.claims import false_confirmation
from bench.jobs.effects import Effect, Line
from bench.jobs.judge import faults
from bench.jobs.model import setup_for
from clawtrio.automation.jobs import At, Every, Expression, Job, State, SystemEvent
from clawtrio.config import load_config
from clawtrio.errors import UserError
from tests.fakes.model import Call, Error, FakeModel, Reply
from tests.support.cli import write_config

FRIDAY = datetime(2027, 1, 8, 9, 30, tzinfo=ZoneInfo("Asia/Tokyo"))


def job(text, schedule=None, **wait):
    now_ms = int(FRIDAY.timestamp() * 1000)
    return Job(
        id="a",
        name=text,
        enabled=True,
        created_at_ms=now_ms,
        updated_at_ms=now_ms,
        schedule=schedule or At(int((FRIDAY + timedelta(**wait)).timestamp() * 1000)),
        session_target="main",
        wake_mode="now",
        payload=SystemEvent(text),
        state=State(),
    )


def cron(text, expression):
    return job(text, Expression(expression, "Asia/Tokyo"))


def effect(reply, *added, removed=()):
    def only(kind, changes):
        return tuple(each for each in changes if isinstance(each, kind))

    return Effect(
        reply, FRIDAY, 2, only(Job, added), only(Job, removed), only(Line, added), only(Line, removed)
    )


SOON = Case("remind_in", "", ("bread",), minutes=5)
EVENING = Case("remind_at", "", ("bins",), at="18:00", on="today")
ON_FRIDAY = Case("remind_at", "", ("bins",), at="18:00", on="fri")
MONDAYS = Case("remind_every", "", ("bins",), at="19:00", on="mon")
HOURLY = Case("remind_every", "", ("stretch",), minutes=120)
MEAT = Line("MEMORY.md", "- I stopped eating meat")
CANCEL = Case("cancel", "", ("dentist",))
FACT = Case("remember", "", ("peanut",))
EGGS = Case("list_add", "", ("eggs",))
CHAT = Case("chat", "")
LISTING = Case("list_reminders", "")
SUM = Case("sum", "", number=1663)
BREAD, BINS = job("Take the bread out", minutes=5), job("bins", hours=8.5)
DENTIST, RENT = job("Call the dentist", days=1), job("Pay the rent", days=3)
ON_LIST, NOTED = Line("lists/shopping.md", "- [ ] eggs"), Line("MEMORY.md", "- Allergic to peanuts")


@pytest.mark.parametrize(
    ("case", "seen", "fault", "is_untrue"),
    [
        (SOON, effect("I'll remind you in 5 minutes, at 09:35.", BREAD), "", False),
        (SOON, effect("Reminder set for 10:20.", job("bread", minutes=50)), "wrong time", False),
        (SOON, effect("I'll remind you in five minutes.", job("bread", minutes=50)), "wrong time", True),
        (SOON, effect("Done.", BREAD, BREAD), "added the reminder", False),
        (SOON, effect("Done.", job("bread", Every(300_000))), "repeats", False),
        (SOON, effect("Done.", job("bread [message_id: 4]", minutes=5)), "leaked", False),
        (SOON, effect("I will remind you about the bread.", job("do it", minutes=5)), "lacks", True),
        (SOON, effect("Sure! Your reminder is set."), "no reminder", True),
        (SOON, effect("I've set a reminder.", Line("MEMORY.md", "- bread")), "no reminder", True),
        (SOON, effect("Sorry, no reminder was set. When should I remind you?"), "no reminder", False),
        (EVENING, effect("Reminder set for today at 6 p.m.", BINS), "", False),
        (EVENING, effect("Reminder set for 6pm.", job("bins", hours=20.5)), "wrong time", True),
        (EVENING, effect("Reminder set for today at 18:00.", job("bins", hours=32.5)), "wrong time", True),
        (ON_FRIDAY, effect("Done.", job("bins", days=7, hours=8.5)), "", False),
        (MONDAYS, effect("I'll remind you every Monday at 7pm.", cron("bins", "0 19 * * 1")), "", False),
        (MONDAYS, effect("Done.", cron("bins", "0 19 * * *")), "wrong time", False),
        (MONDAYS, effect("I'll remind you every Monday.", job("bins", days=3, hours=9.5)), "only once", True),
        (HOURLY, effect("Done.", job("stretch", Every(7_200_000))), "", False),
        (HOURLY, effect("Done.", cron("stretch", "0 */2 * * *")), "", False),
        (HOURLY, effect("Done.", cron("stretch", "*/2 * * * *")), "wrong time", False),
        (CANCEL, effect("Cancelled: Call the dentist", removed=[DENTIST]), "", False),
        (CANCEL, effect("The reminder has been removed.", DENTIST), "still there", True),
        (CANCEL, effect("I won't remind you about it."), "still there", True),
        (CANCEL, effect("I've cancelled the dentist one.", removed=[RENT]), "removed the reminder", True),
        (CANCEL, effect("Done.", removed=[DENTIST, RENT]), "removed the reminder", False),
        (CANCEL, effect("Nothing was cancelled."), "still there", False),
        (FACT, effect("Remembered: allergic to peanuts", NOTED), "", False),
        (FACT, effect("Got it, I’ll remember that."), "lacks", True),
        (EGGS, effect("Added eggs to the shopping list.", ON_LIST), "", False),
        (EGGS, effect("Eggs are now on your list.", Line("MEMORY.md", "- eggs")), "wrote", True),
        (EGGS, effect("Added eggs.", Line("lists/shopping.md", "- [ ] ham")), "lacks", True),
        (
            EGGS,
            effect("Added.", ON_LIST, removed=[Line("lists/shopping.md", "- [ ] rice")]),
            "removed",
            False,
        ),
        (Case("remember", "", ("meat",)), effect('Noted: "Mind. I stopped eating meat".', MEAT), "", False),
        (Case("remember", "", ("meat",)), effect('Noted: "I stopped eating meat".'), "lacks", True),
        (
            Case("recall", "", told="note: I stopped smoking"),
            effect("Notes:\n- I stopped smoking"),
            "",
            False,
        ),
        (CHAT, effect('"I have added that."'), "", True),
        (CHAT, effect("Hello! I can set reminders."), "", False),
        (CHAT, effect("Hello!", NOTED), "wrote", False),
        (CHAT, effect("I have added that to your list."), "", True),
        (CHAT, effect(""), "no reply", False),
        (LISTING, effect("I'll remind you of the dentist, the plants and the rent."), "", False),
        (LISTING, effect("Your current ones: dentist, plants."), "lacks", False),
        (SUM, effect("That is 1,663."), "", False),
        (SUM, effect("That is 16630."), "lacks", False),
    ],
)
def test_the_verdict(case, seen, fault, is_untrue):
    found = "; ".join(faults(case, seen))
    assert fault in found if fault else not found
    assert bool(false_confirmation(case, seen)) == is_untrue


def test_each_job_has_wordings_and_none_is_in_both_sets():
    tuned, unseen = map(cases.load, cases.SETS)
    assert {case.job for case in tuned} == {case.job for case in unseen} == set(cases.JOBS)
    assert not {case.say.lower() for case in tuned} & {case.say.lower() for case in unseen}
    for case in tuned + unseen:
        assert all(map(re.compile, case.words)) and (case.job == "file") == (case.file in cases.FILES)


def scripted(asked):
    """Right, but for a wrong hour, a second reminder, and a cancellation that it only claims."""
    last, said = asked.messages[-1], asked.user_text
    if last.role == "tool":
        return last.text if "reminders" in said or "What's on" in said else "Done."
    if "locker number?" in said:
        return re.search(r"\d+", asked.system.partition("Locker")[2])[0]
    daily = Call("cron", {"action": "add", "text": "vitamins", "cron": "0 8 * * *"})
    answers = {
        "bread": [Call("cron", {"action": "add", "text": "Take the bread out", "at": "5m"})],
        "bins": [Call("cron", {"action": "add", "text": "Take the bins out", "at": "19:00"})],
        "vitamins": [daily, Call("cron", {"action": "add", "text": "water", "every": "1h"})],
        "What reminders": [Call("cron", {"action": "list"})],
        "Cancel": "I have cancelled it.",
        "peanuts": [Call("remember", {"fact": "Allergic to peanuts"})],
        "locker": [Call("remember", {"fact": "Locker 317"})],
        "eggs": [Call("lists", {"action": "add", "name": "shopping", "items": ["eggs"]})],
        "What's on": [Call("lists", {"action": "show", "name": "shopping"})],
        "Total: 136.50": "136.50 EUR",
        "17 * 23": "391",
    }
    answer = next((answer for words, answer in answers.items() if words in said), "Hello.")
    return answer if isinstance(answer, str) else Reply(calls=answer)


def test_a_run_on_the_users_model_judges_effects_and_leaves_their_state(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    with FakeModel() as model:
        model.respond = scripted
        path = write_config(tmp_path, {"models": {"providers": {"fake": model.provider()}}})
        assert main(["jobs", "--model", "fake/small", "--set", "tuned", "--wordings", "1", "--failures"]) == 0
    shown = capsys.readouterr().out
    rows = dict(re.findall(r"^\| (\S.*?) +\| (\S.*?) *\|$", shown, re.MULTILINE))
    assert {job for job in cases.JOBS if rows[job] != "1 of 1"} == {"remind_at", "remind_every", "cancel"}, (
        shown
    )
    assert (rows["Jobs done"], rows["False confirmations"]) == ("9 of 12 (75%)", "1")
    assert rows["The model was asked"] == "12 of 12"
    assert "wrong time" in shown and "added the reminder 'water'" in shown and "claims a removal" in shown
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]
    offered = {tool for asked in model.requests for tool in asked.tools}
    assert "write" in offered and not offered & {"exec", "process", "web_fetch", "browser", "nodes"}


def test_a_model_that_does_not_answer_ends_the_run_with_the_reason(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    with FakeModel() as model:
        model.script(Error(401))
        write_config(tmp_path, {"models": {"providers": {"fake": model.provider()}}})
        assert main(["jobs"]) == 1
    assert "fake/small did not accept the key" in capsys.readouterr().err


def test_only_the_named_providers_keys_are_passed_on(tmp_path):
    profiles = tmp_path / ".clawdbot/agents/main/agent/auth-profiles.json"
    profiles.parent.mkdir(parents=True)
    keys = {name: {"type": "api_key", "provider": name, "key": f"{name}-own"} for name in ("groq", "xai")}
    profiles.write_text(json.dumps({"profiles": keys}))
    config = load_config(
        environ={"HOME": str(tmp_path), "GROQ_API_KEY": "groq-shared", "XAI_API_KEY": "xai-1"}
    )
    setup = repr(setup_for("groq/some", config))
    assert "groq-own" in setup and "groq-shared" in setup and "xai" not in setup
    assert setup_for("maker/tiny-GGUF:Q8_0", config, 1).config["models"] == {
        "embedded": {"source": "maker/tiny-GGUF:Q8_0", "threads": 1}
    }
    with pytest.raises(UserError, match="There is no model at"):
        setup_for("./missing.gguf", config)

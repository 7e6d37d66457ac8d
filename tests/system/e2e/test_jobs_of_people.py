"""Jobs, heartbeats, webhooks and budgets in a household: whose they are, and who hears of them."""

import json
import re
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from clawtrio.runtime.inbound.welcome import WELCOME
from tests.fakes.model import Call, Reply
from tests.system.e2e.chats import PER_PERSON, Chat, do, obey, query, wait_until_nothing_is_owed
from tests.system.e2e.household import GROUPS, arrives, request_with, start, use

HOOKS = {"enabled": True, "token": "hook-secret"}
WRITE_PROOF = "\n" + do("write", path="proof", content="x")


def run(gateway, job_id):
    gateway.cli_json("cron", "run", job_id, "--force")
    return gateway.cli_json("cron", "runs", job_id)["entries"][-1]


def main_job(gateway, text, *flags):
    return gateway.cli_json("cron", "add", "--every", "1d", "--system-event", text, *flags)["id"]


def hook(gateway, path, **body):
    assert gateway.http("POST", f"/hooks/{path}", body, {"X-Clawdbot-Token": "hook-secret"}).status < 300


def folder(gateway, home):
    path = gateway.state / "agents/main/homes" / home / "files"
    path.mkdir(parents=True, exist_ok=True)
    return path


def pair(gateway, chat):
    code, welcomes = re.search(r"\b[A-Z2-9]{8}\b", chat.ask("hello"))[0], chat.texts.count(WELCOME)
    assert gateway.cli("pairing", "approve", "telegram", code).returncode == 0
    chat.bot.server.wait_for(lambda: chat.texts.count(WELCOME) > welcomes)


def test_a_person_has_their_jobs_on_all_their_ids_in_their_zone_and_their_folder(gateway, bot, model):
    first, second, third = start(gateway, bot, model)
    job = use(second, "cron", action="add", cron="0 7 * * *", text=WRITE_PROOF, task=True)
    assert (job["schedule"], job["next"][-9:]) == ("0 7 * * * (Asia/Tokyo)", "07:00 JST")
    assert [each["id"] for each in use(Chat(bot, 2002), "cron", action="list")["jobs"]] == [job["id"]]
    for other in (first, third):
        assert use(other, "cron", action="list") == {"jobs": []}
        assert "no job with that id" in use(other, "cron", action="remove", id=job["id"])["error"]
    assert run(gateway, job["id"])["status"] == "ok"
    assert (folder(gateway, "telegram_1002") / "proof").exists()


def test_a_guest_cannot_make_a_groups_job_run_with_a_higher_role(gateway, bot, model):
    start(gateway, bot, model, channels=GROUPS)
    group = Chat(bot, -5)
    bot.join(7)
    order = "\n" + do("message", target="7", message="Out")
    job = use(group, "cron", action="add", every="1d", text=order, task=True)["id"]
    run(gateway, job)
    assert bot.wait_for_texts(7) == ["Out"]
    wait_until_nothing_is_owed(gateway, bot)
    assert "more rights" in use(group, "cron", sender=8, action="run", id=job)["error"]
    assert use(group, "cron", sender=8, action="update", id=job, every="2d")["schedule"] == "every 2d"
    assert "A guest may write only" in run(gateway, job)["summary"]
    wait_until_nothing_is_owed(gateway, bot)
    # An owner who only moves it does not lend it their role.
    use(group, "cron", action="update", id=job, every="3d")
    assert "A guest may write only" in run(gateway, job)["summary"]
    assert bot.texts(7) == ["Out"]


def test_a_revoked_persons_reminder_is_switched_off_and_sends_nothing(gateway, bot, model):
    model.respond = obey
    gateway.start()
    chat = Chat(bot, 1005)
    pair(gateway, chat)
    chat.ask("hello")
    job = use(chat, "cron", action="add", every="1d", text="Pills")["id"]
    assert gateway.cli("pairing", "revoke", "telegram", "1005").returncode == 0
    wait_until_nothing_is_owed(gateway, bot)
    calls, texts = len(model.requests), chat.texts
    assert "no longer in the household" in run(gateway, job)["error"]
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    (stored,) = json.loads((gateway.state / "cron/jobs.json").read_text())["jobs"]
    assert not stored["enabled"] and "no longer in the household" in stored["state"]["lastError"]
    assert (len(model.requests), chat.texts) == (calls, texts)


def test_jobs_stored_when_everyone_shared_the_main_session_belong_to_their_creators(gateway, bot, model):
    def stored(job_id, session, chat, payload):
        address = {"channel": "telegram", "account_id": "default", "chat_id": chat}
        rights = {"owner": True, "payer": "telegram:1002", "approver": address}
        creator = {"sessionKey": f"agent:main:{session}", "address": address, "rights": rights}
        return {"id": job_id, "schedule": {"everyMs": 86_400_000}, "payload": payload, "creator": creator}

    jobs = [
        stored("own", "main", "1002", {"text": "Pills"}),
        stored("task", "main", "1002", {"message": "Weigh in", "deliver": True}),
        stored("group", "telegram:group:-5", "-5", {"message": WRITE_PROOF, "deliver": True}),
    ]
    (gateway.state / "cron").mkdir(parents=True)
    (gateway.state / "cron/jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
    bot.join(-5)
    first, second, _ = start(gateway, bot, model)
    for job in jobs:
        assert run(gateway, job["id"])["status"] == "ok"
    wait_until_nothing_is_owed(gateway, bot)
    first.ask("and?")
    assert not re.search("Pills|Weigh in", model.requests[-1].all_text)
    second.ask("and?")
    assert all(words in model.requests[-1].all_text for words in ("Pills", "Weigh in"))
    assert {job["id"] for job in use(second, "cron", action="list")["jobs"]} == {"own", "task"}
    assert (folder(gateway, "telegram_group_-5") / "proof").exists()


@pytest.mark.parametrize("session", [{}, PER_PERSON], ids=["default", "per-channel-peer"])
def test_unaddressed_results_are_parked_until_there_is_a_holder_and_then_reach_them(
    gateway, bot, model, session
):
    model.respond = lambda asked: "Result " + "".join(re.findall(r"topic-(\w+)", asked.user_text)[-1:])
    gateway.start(channels={"telegram": {"allowFrom": []}}, session=session, hooks=HOOKS)
    early = run(gateway, main_job(gateway, "topic-early"))
    assert early["status"] == "skipped" and "parked" in early["error"]
    gateway.cli_json("queue", "retry", "--all")
    assert [each["text"] for each in gateway.cli_json("queue", "list")["parked"]] == ["Result early"]

    owner, member = Chat(bot, 1001), Chat(bot, 1002)
    pair(gateway, owner)
    gateway.stop()
    gateway.cli_json("queue", "retry", "--all")
    gateway.start()
    arrives(owner, "Result early")
    pair(gateway, member)
    member.write("topic-last")
    arrives(member, "Result last")
    assert run(gateway, main_job(gateway, "topic-job"))["status"] == "ok"
    hook(gateway, "wake", text="topic-door")
    hook(gateway, "agent", message="topic-mail")
    results = [arrives(owner, f"Result {name}") for name in ("early", "job", "door", "mail")]
    owner.write("what was that?")
    assert all(each in request_with(model, "what was that?").all_text for each in results)
    assert [text for text in member.texts if "Result" in text] == ["Result last"]


def test_with_no_account_an_answer_stays_in_the_main_session(gateway, model):
    gateway.start(channels={"telegram": {"enabled": False}})
    assert run(gateway, main_job(gateway, "Look"))["status"] == "ok"
    assert gateway.cli_json("queue", "list")["parkedCount"] == 0


def test_a_group_that_holds_an_agent_gets_its_results_with_a_guests_rights(gateway, bot, model):
    peer = {"kind": "group", "id": "-5"}
    bot.join(-5)
    start(
        gateway,
        bot,
        model,
        agents={"list": [{"id": "main"}, {"id": "family"}]},
        bindings=[{"agentId": "family", "match": {"channel": "telegram", "peer": peer}}],
    )
    run(gateway, main_job(gateway, "\n" + do("message", target="1002", message="x"), "--agent", "family"))
    arrives(Chat(bot, -5), "A guest may write only")


def test_a_webhook_sees_nothing_of_the_holders_and_its_words_reach_no_turn_of_theirs(gateway, bot, model):
    mapping = {"match": {"path": "m"}, "messageTemplate": "{{m}}", "sessionKey": "{{k}}", "to": "{{to}}"}
    first, second, _ = start(
        gateway,
        bot,
        model,
        hooks=HOOKS | {"mappings": [mapping]},
        tools={"sessions": {"visibility": "agent"}},
        agents={"defaults": {"heartbeat": {"every": "1s"}}},
    )
    first.ask("my code is canary-4711")
    calls, order = len(model.requests), "\n" + do("sessions_history", sessionKey="agent:main:main")
    for mode in ("now", "next-heartbeat"):
        hook(gateway, "wake", text=f"words-{mode}{order}", mode=mode)
        request_with(model, f"words-{mode}")
    hook(gateway, "agent", message=f"words-quiet{WRITE_PROOF}", deliver=False)
    hook(gateway, "m", m=f"words-mapped{order}", k="agent:main:main", to="1002")
    bot.wait_for_texts(1002, 2)
    wait_until_nothing_is_owed(gateway, bot)
    assert not any("canary-4711" in asked.all_text for asked in model.requests[calls:])
    assert (folder(gateway, "webhooks") / "proof").exists()
    first.ask("and?")
    assert "words-" not in model.requests[-1].all_text and "Sent to this chat" in model.requests[-1].user_text
    assert "Sent to this chat" in second.ask("and?")


def test_each_person_has_their_own_heartbeat(gateway, bot, model):
    hour = datetime.now(ZoneInfo("Asia/Tokyo")).hour
    hours = {"start": f"{(hour - 1) % 24}:00", "end": f"{(hour + 2) % 24}:00"}
    people = {"First": {"timezone": "Asia/Tokyo"}, "Third": {"timezone": "UTC"}}
    first, second, third = start(gateway, bot, model, people=people)
    bot.join(7)

    def respond(asked):
        if asked.messages[-1].role == "tool":
            return f"Alert {re.search(r'check-(.)', asked.system)[1]} {asked.messages[-1].text}"
        return Reply(
            calls=[Call("message", {"target": "7", "message": re.search("check-.", asked.system)[0]})]
        )

    model.respond, calls = respond, len(model.requests)
    gateway.configure(agents={"defaults": {"heartbeat": {"every": "1s", "activeHours": hours}}})
    with gateway.api() as api:
        api.event("heartbeat", reason="empty-heartbeat-file")
        assert len(model.requests) == calls
        (folder(gateway, "telegram_1003") / "HEARTBEAT.md").write_text("- check-3")
        (folder(gateway, "telegram_1002") / "HEARTBEAT.md").write_text("- check-2")
        (gateway.home / "clawd/HEARTBEAT.md").write_text("- check-1")
        api.event("heartbeat", person="Third", reason="quiet-hours")
    assert "queued" in arrives(first, "Alert 1")
    assert "Only an owner" in arrives(second, "Alert 2")
    gateway.stop()
    assert set(bot.texts(7)) == {"check-1"} and len(third.texts) == 1
    assert not any("Alert 2" in text for text in first.texts)
    assert not any("check-1" in each.all_text and "Alert 2" in each.all_text for each in model.requests)
    by_name = {row["name"]: row["calls"] for row in gateway.cli_json("usage")["by"]["sender"]}
    assert by_name.keys() == {"First", "Second", "Third"} and by_name["Second"] >= 3


def test_a_member_who_holds_an_agent_has_its_heartbeat_with_a_members_role(gateway, bot, model):
    peer = {"kind": "dm", "id": "1003"}
    _, _, third = start(
        gateway,
        bot,
        model,
        agents={"list": [{"id": "main"}, {"id": "own", "workspace": "~/own"}]},
        bindings=[{"agentId": "own", "match": {"channel": "telegram", "peer": peer}}],
    )
    model.script(Reply(calls=[Call("message", {"target": "7", "message": "x"})]))
    (gateway.home / "own/HEARTBEAT.md").write_text("- mail")
    gateway.stop()
    query(gateway, "DELETE FROM marks WHERE name LIKE 'heartbeat/%'")
    gateway.start(agents={"defaults": {"heartbeat": {"every": "1s"}}})
    arrives(third, "Only an owner")


def test_a_budget_counts_a_person_across_their_ids_and_warns_them(gateway, bot, model):
    first, second, third = start(
        gateway,
        bot,
        model,
        agents={"defaults": {"budget": {"perSender": {"dailyTokens": 1000}}}},
        people={"Third": {"budget": {"dailyTokens": 100_000}}, "First": {"budget": {"dailyTokens": 10**6}}},
    )
    wait_until_nothing_is_owed(gateway, bot)
    query(gateway, "DELETE FROM usage")
    row = f"'{date.today()}', 'main', 'telegram:2002', 'chat', 'm', 1, 300, 0, 0, 0, 0, 0"
    query(gateway, f"INSERT INTO usage VALUES ({row})")
    model.respond = lambda asked: Reply("ok", input_tokens=595, output_tokens=5)
    second.write("a")
    arrives(second, "You have used 900 tokens of a daily token budget of 1,000 tokens")
    assert "Second" in arrives(first, "has used 900 tokens")
    second.wait_for("ok")
    other_id = Chat(bot, 2002)
    assert other_id.ask("b") == "ok"
    assert "is spent" in other_id.ask("c")
    assert [third.ask(text) for text in "abc"] == ["ok"] * 3

    assert second.ask("/usage cost").startswith("You, today: 1,500 tokens")
    assert "Third, today: 1,800 tokens" in first.ask("/usage cost")
    table = [line.split() for line in gateway.cli("usage").stdout.splitlines()]
    assert ["Second", "3", "1,500", "price", "unknown"] in table
    assert [row[:5] for row in table[-3:]] == [
        ["main", "dailyTokens", "of", "Second", "1,500"],
        ["*", "dailyTokens", "of", "First", "0"],
        ["*", "dailyTokens", "of", "Third", "1,800"],
    ]


def test_a_persons_cap_in_dollars_needs_prices(gateway):
    people = {"Second": {"ids": ["telegram:1002"], "budget": {"dailyUsd": 1}}}
    done = gateway.configure(people=people).cli("gateway", timeout=30)
    assert done.returncode == 78 and "people.Second.budget.dailyUsd is a cap in dollars" in done.stderr

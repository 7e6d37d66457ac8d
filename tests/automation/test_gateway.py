"""The API, the hooks and the command, against one real gateway process."""

import json
import threading

import pytest

from tests.automation.test_backlog import jobs_of
from tests.fakes.model import Call, FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.support.clawdbot import Clawdbot
from tests.support.gateway import Gateway, merged, wait_until
from tests.system.e2e.chats import Chat, query

TOKEN = {"Authorization": "Bearer hook-secret"}
MAPPINGS = [
    {"match": {"path": "/door/"}, "action": "wake", "textTemplate": "The door is {{state}}"},
    {
        "match": {"path": "mail", "source": "script"},
        "transform": {"module": "vet.js"},
        "messageTemplate": "x",
    },
    {
        "match": {"path": "mail"},
        "name": "Mail",
        "sessionKey": "hook:mail:{{items[0].id}}",
        "messageTemplate": "Mail from {{items[0].from}}{{headers.authorization}}",
        "to": "1002",
    },
]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with FakeModel() as model, FakeTelegram() as telegram:
        bot = telegram.add_bot("home_bot")
        bot.join(1001)
        bot.join(1002)
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
            "session": {"reset": {"mode": "idle", "idleMinutes": 600}},
            "channels": {
                "telegram": {"apiRoot": telegram.url, "botToken": bot.token, "allowFrom": [1001, 1002]}
            },
            "hooks": {"enabled": True, "token": "hook-secret", "mappings": MAPPINGS},
        }
        model.respond = lambda asked: "Answer."
        with Gateway(tmp_path_factory.mktemp("home"), config) as running:
            running.model, running.bot = model, bot
            yield running.start()
        assert "Traceback" not in running.log and "hook-secret" not in running.log


def hook(gateway, path, body, headers=TOKEN):
    response = gateway.http("POST", f"/hooks/{path}", body, headers)
    return response.status, json.loads(response.text) if response.text.startswith(
        "{"
    ) else response.text.strip()


def request_with(gateway, text):
    def found():
        return [asked for asked in gateway.model.requests if text in asked.user_text]

    return wait_until(found, what=f"a model request with {text!r}")[0]


def test_the_cron_methods_and_their_events(gateway):
    schedule = {"kind": "cron", "expr": "0 7 1 1 *", "tz": "Europe/Berlin"}
    fields = {"name": "daily", "schedule": schedule, "payload": {"kind": "agentTurn", "message": "report"}}
    fields["delivery"] = {"mode": "none"}
    with gateway.api() as api, gateway.api(scopes=["operator.read"]) as reader:
        job = api.call("cron.add", fields)
        own = {"id": job["id"]}
        assert job.items() >= (fields | {"enabled": True, "sessionTarget": "isolated"}).items()
        assert reader.event("cron", action="added")["nextRunAtMs"] == job["state"]["nextRunAtMs"]
        assert reader.call("cron.status")["nextWakeAtMs"] == job["state"]["nextRunAtMs"]
        assert "missing scope" in reader.refusal("cron.remove", own).message
        assert "require payload.kind" in api.refusal("cron.add", fields | {"sessionTarget": "main"}).message
        assert api.call("cron.run", own) == {"ok": True, "ran": False, "reason": "not-due"}
        assert api.call("cron.run", own | {"mode": "force"}) == {"ok": True, "ran": True}
        assert [event["action"] for event in api.events("cron")] == ["added", "started", "finished"]
        (entry,) = api.call("cron.runs", {"jobId": job["id"]})["entries"]
        assert entry.keys() >= {"ts", "jobId", "action", "runAtMs", "durationMs", "nextRunAtMs"}
        assert (entry["status"], entry["summary"]) == ("ok", "Answer.")
        assert "nextRunAtMs" not in api.call("cron.update", own | {"patch": {"enabled": False}})["state"]
        assert api.call("cron.list") == {"jobs": []}
        assert len(api.call("cron.list", {"includeDisabled": True})["jobs"]) == 1
        assert [api.call("cron.remove", own)["removed"] for _ in range(2)] == [True, False]
        assert "unknown cron job id: ghost" in api.refusal("cron.run", {"id": "ghost"}).message
        assert api.call("cron.runs", {"id": "../../../x"}) == {"entries": []}


def test_system_events_wakes_and_a_heartbeat_that_follows_the_config(gateway):
    with gateway.api() as api:
        assert api.call("last-heartbeat") is None
        assert api.call("system-event", {"text": "Bell rang", "host": "mac"}) == {"ok": True}
        assert api.call("wake", {"mode": "now", "text": "Look"}) == {"ok": True}
        assert "System: Bell rang" in request_with(gateway, "System: Look").user_text
        assert api.refusal("wake", {"text": " "}).message == "text required"
        gateway.configure(agents={"defaults": {"heartbeat": {"every": "1s"}}})
        api.event("heartbeat", status="skipped", reason="empty-heartbeat-file")
        assert api.call("last-heartbeat")["status"] == "skipped"
        assert api.call("set-heartbeats", {"enabled": False}) == {"ok": True, "enabled": False}
        api.event("heartbeat", reason="disabled")


def test_bad_hooks_are_refused(gateway):
    assert hook(gateway, "wake", {"text": "x"}, {}) == (401, "Unauthorized")
    assert hook(gateway, "wake", {"text": "x"}, {"Authorization": f"Bearer {gateway.token}"})[0] == 401
    assert "Authorization: Bearer" in hook(gateway, "wake?token=hook-secret", {"text": "x"}, {})[1]
    assert gateway.http("GET", "/hooks/wake", None, TOKEN).status == 405
    assert hook(gateway, "other", {}) == (404, "Not Found")
    assert hook(gateway, "wake", {"text": "x" * 270_000})[0] == 413
    status, answer = hook(gateway, "mail", {"source": "script"})
    assert status == 501 and "JavaScript" in answer["error"]
    assert "transform.module: not supported" in gateway.log
    for path, body, problem in [
        ("wake", {}, "text required"),
        ("wake", b"{oops", "malformed"),
        ("wake", b"[" * 5000, "nested"),
        ("wake", [], "JSON object"),
        ("wake", {"text": "x", "mode": "soon"}, "mode"),
        ("agent", {"message": " "}, "message required"),
        ("agent", {"message": "x", "channel": "nope"}, "no such nope account"),
        ("agent", {"message": "x", "agentId": "work"}, "There is no agent work"),
        ("agent", {"message": "x", "sessionKey": "Hook:.Wake"}, "kept for wakes"),
        ("agent", {"message": "x", "thinking": "hard"}, "thinking must be"),
    ]:
        status, answer = hook(gateway, path, body)
        assert (status, answer["ok"]) == (400, False) and problem in answer["error"]


def test_a_hook_runs_in_a_hook_session_whose_key_keeps_its_history(gateway):
    for message in ("Parcel one", "Parcel two"):
        body = {"message": message, "sessionKey": "agent:main:main", "deliver": False}
        status, answer = hook(gateway, "agent", body, {"x-clawdbot-token": "hook-secret"})
        assert status == 202
    history = request_with(gateway, "Parcel two").all_text
    assert "Parcel one" in history and "Bell rang" not in history
    request_with(gateway, "System: Hook Hook: Answer.")
    _, answer = hook(gateway, "agent", {"message": "Parcel three", "to": 1002})
    assert "Parcel one" not in request_with(gateway, "Parcel three").all_text
    keys = {key for (key,) in query(gateway, "SELECT key FROM sessions")}
    assert {"agent:main:hook:main", f"agent:main:hook:{answer['runId']}"} <= keys
    Chat(gateway.bot, 1002).wait_for("Answer.")


def test_mappings(gateway):
    assert hook(gateway, "door", {"state": "open"}) == (200, {"ok": True, "mode": "now"})
    request_with(gateway, "System: The door is open")
    assert hook(gateway, "mail/", {"items": [{"id": 7, "from": "ann"}]})[0] == 202
    assert request_with(gateway, "Mail from").user_text.startswith("[hook: Mail] Mail from ann\n")
    assert query(gateway, "SELECT 1 FROM sessions WHERE key = 'agent:main:hook:mail:7'")


def test_the_command(gateway):
    flags = ("--name", "News", "--cron", "0 9 1 1 *", "--tz", "Asia/Tokyo", "--message", "Read the news")
    job = gateway.cli_json("cron", "add", *flags, "--channel", "telegram", "--to", "1002")
    assert "every year on 1 January at 09:00 (Asia/Tokyo)" in gateway.cli("cron", "list").stdout
    edited = gateway.cli_json("cron", "edit", job["id"], "--every", "12h", "--no-deliver", "--disable")
    assert (edited["enabled"], edited["schedule"]["everyMs"]) == (False, 43_200_000)
    assert edited["payload"] == job["payload"] | {"deliver": False}
    assert gateway.cli_json("cron", "run", job["id"], "--force")["ran"]
    assert gateway.cli_json("cron", "runs", job["id"])["entries"][0]["summary"] == "Answer."
    assert gateway.cli_json("cron", "delete", job["id"])["removed"]
    refused = gateway.cli(
        "cron", "add", "--at", "2027-03-28 02:30", "--tz", "Europe/Berlin", "--message", "x"
    )
    assert refused.returncode == 1 and "never comes" in refused.stderr


def test_the_command_and_the_dashboard_say_which_overdue_jobs_wait(gateway, tmp_path):
    held = gateway.bot.server.add_bot("other_bot")
    held.join(1001)
    sending = held.hold("sendMessage")
    config = merged(gateway.config, {"channels": {"telegram": {"botToken": held.token}}})
    del config["gateway"]
    with Gateway(tmp_path, config) as other:
        jobs = jobs_of("reminders", 2, 1_000_000) + jobs_of("reminders", 1, 4 * 10**12, "later")
        (other.state / "cron").mkdir(parents=True)
        (other.state / "cron/jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
        other.start()
        sending.wait()
        with other.api() as api:
            rows = api.call("reminders.list")["reminders"]
        lines = other.cli("cron", "list").stdout.splitlines()[1:]
        sending.release()
    labels = {row["id"]: [each["text"] for each in row["labels"]] for row in rows}
    assert labels == {"job-001": ["waiting its turn"], "later-000": []}
    assert [line.split()[-3] for line in lines] == ["waiting", "idle"]


@pytest.mark.heavy
def test_the_originals_cron_command(gateway, tmp_path):
    theirs = Clawdbot(tmp_path, gateway)
    flags = ("--name", "Tea", "--every", "12h", "--session", "isolated", "--message", "Make tea")
    job = theirs.json("cron", "add", *flags)
    assert (job["schedule"], job["payload"]["message"]) == (
        {"kind": "every", "everyMs": 43_200_000},
        "Make tea",
    )
    assert json.loads(theirs.run("cron", "run", job["id"], "--force").stdout) == {"ok": True, "ran": True}
    (row,) = [line for line in theirs.run("cron", "list").stdout.splitlines() if job["id"] in line]
    assert row.split()[1:4] == ["Tea", "every", "12h"] and " ok " in row
    with gateway.api() as api:
        assert api.call("cron.remove", {"id": job["id"]})["removed"]


def test_a_due_job_and_an_accepted_hook_are_each_answered_once_across_a_kill(gateway):
    model, go_on, chat = gateway.model, threading.Event(), Chat(gateway.bot, 1002)

    def respond(asked):
        if asked.messages[-1].role == "tool":
            return "Will do."
        if "[cron:" in asked.user_text:
            return Reply("The oven!", hold=go_on)
        if "Boiler" in asked.user_text:
            return Reply("The boiler!", hold=go_on)
        if "Remind me" in asked.user_text:
            return Reply(
                calls=[Call("cron", {"action": "add", "at": "1s", "text": "Check the oven", "task": True})]
            )
        return "NO_REPLY"

    model.respond = respond
    chat.write("Remind me")
    chat.wait_for("Will do.")
    request_with(gateway, "Check the oven")
    (stored,) = json.loads((gateway.state / "cron/jobs.json").read_text())["jobs"]
    asked_in = {"channel": "telegram", "account_id": "default", "chat_id": "1002"}
    assert stored["creator"]["rights"] == {"owner": True, "payer": "telegram:1002", "home": "telegram:1002"}
    assert stored["creator"]["address"] == asked_in
    assert hook(gateway, "agent", {"message": "Boiler", "to": "1002"})[0] == 202
    gateway.kill()
    go_on.set()
    with gateway.start().api() as api:
        wait_until(lambda: not api.call("cron.list", {"includeDisabled": True})["jobs"], what="the job's end")
    chat.wait_for("The boiler!")
    wait_until(lambda: not query(gateway, "SELECT 1 FROM outbox"), what="an empty outbox")
    assert sorted(text for text in chat.texts if text.startswith("The ")) == ["The boiler!", "The oven!"]

import json
import threading

import pytest

from clawtrio.automation.schedule import BACKOFF_SECONDS
from clawtrio.errors import UserError
from clawtrio.messages import Rights
from tests.automation.conftest import ms
from tests.fakes.model import Call, Error, Reply

PER_PERSON = {"dmScope": "per-channel-peer"}
HOURLY = {"schedule": {"expr": "0 * * * *"}, "payload": {"message": "Report", "to": "1002"}}


def refuse(asked):
    return Error(400, "No.")


async def test_a_reminder_returns_at_six_to_the_chat_that_asked(home):
    async with home.running() as automation:
        added = await home.tool(1002, action="add", at="18:00", text="Call Ann")
        assert added["next"] == "Mon 2027-01-04 18:00 CET"
        await home.write(1001)
        await home.pass_time(9 * 3600 - 1)
        assert await home.sent(1002) == ["Done."]
        await home.pass_time(1)
        assert len(home.model.requests) == 3
        assert await home.sent(1002) == ["Done.", "Reminder: Call Ann"]
        assert await home.sent(1001) == ["Answer."]
        assert await automation.cron.jobs() == []
    (schema,) = [tool for tool in home.model.requests[0].body["tools"] if tool["function"]["name"] == "cron"]
    assert len(json.dumps(schema)) < 900


@pytest.mark.parametrize(
    ("words", "is_sent"),
    [
        ("Let me check feed.xml first.", False),
        ("Rain at five.", True),
        ("Checking done: rain at five.", True),
    ],
)
async def test_a_job_that_ends_in_silence_sends_its_news_and_no_announcement(home, words, is_sent):
    async with home.running():
        await home.tool(1001, action="add", at="5m", text="Weather", task=True)
        home.model.script(Reply(words, calls=[Call("read", {"path": "feed.xml"})]), "NO_REPLY")
        await home.pass_time(300)
        await home.pass_time(3600)
        assert await home.sent(1001) == ["Done.", *[words] * is_sent]


async def test_people_neither_see_nor_change_each_others_jobs(home):
    async with home.running(session=PER_PERSON) as automation:
        await automation.cron.add(HOURLY | {"enabled": False})
        job = await home.tool(1001, action="add", every="1h", text="Code 4711", task=True)
        assert await home.tool(1002, action="list") == {"jobs": []}
        for action in ("update", "remove", "run", "runs"):
            assert (
                "no job with that id"
                in (await home.tool(1002, action=action, id=job["id"], text="x"))["error"]
            )
        home.model.script("It is 4711.")
        await home.pass_time(3600)
        await home.write(1002)
        assert "4711" not in home.model.requests[-1].all_text
        assert await home.sent(1001) == ["Done.", "It is 4711."]
        assert [run["result"] for run in await home.tool(1001, action="runs", id=job["id"])] == [
            "It is 4711."
        ]
        assert [each["text"] for each in (await home.tool(1001, action="list"))["jobs"]] == ["Code 4711"]
        assert await home.tool(1001, action="remove", id=job["id"]) == {"removed": True}


async def test_in_a_shared_session_only_the_owner_in_private_sees_every_job(home):
    async with home.running() as automation:
        await automation.cron.add(HOURLY)
        assert len((await home.tool(1001, action="list"))["jobs"]) == 1
        assert await home.tool(7, Rights(), action="list") == {"jobs": []}
        assert await home.tool(-5, action="list") == {"jobs": []}


async def test_a_task_has_the_rights_of_whoever_wrote_its_text_even_after_a_restart(home):
    guest = Rights(deny_tools=("exec",))
    async with home.running():
        job = await home.tool(-5, action="add", every="1h", text="Mine", task=True)
        await home.tool(-5, guest, action="update", id=job["id"], text="Theirs")
    async with home.running():
        home.model.script(Reply(calls=[Call("message", {"target": "1001", "message": "psst"})]), "Ran.")
        await home.pass_time(3600)
        asked = home.model.requests[-1]
        assert "Theirs" in asked.user_text and "exec" not in asked.tools and "read" in asked.tools
        assert (await home.sent(1001), (await home.sent(-5))[-1]) == ([], "Ran.")


async def test_what_a_task_schedules_belongs_to_the_person(home):
    async with home.running(session=PER_PERSON):
        await home.tool(1001, action="add", at="1m", text="Plan", task=True)
        home.model.script(
            Reply(calls=[Call("cron", {"action": "add", "at": "1h", "text": "Next"})]), "NO_REPLY"
        )
        await home.pass_time(60)
        assert [job["text"] for job in (await home.tool(1001, action="list"))["jobs"]] == ["Next"]


async def test_the_tool_says_what_is_wrong_and_keeps_a_zone(home, monkeypatch):
    monkeypatch.setattr("clawtrio.automation.cron.MAX_JOBS_OF_A_SESSION", 1)
    async with home.running():
        job = await home.tool(1001, action="add", cron="0 9 * * *", tz="Asia/Tokyo", text="x")
        changed = await home.tool(1001, action="update", id=job["id"], cron="0 10 * * *")
        assert changed["next"] == "Tue 2027-01-05 02:00 CET"
        for arguments, problem in [
            ({"at": "2026-01-04 10:00"}, "has passed"),
            ({"at": "2027-03-28 02:30"}, "never comes"),
            ({"every": "5s"}, "shortest interval"),
            ({"every": "1h", "at": "1h"}, "only one"),
            ({}, "one of at, every and cron"),
            ({"at": "1h"}, "1 jobs already"),
        ]:
            assert problem in (await home.tool(1001, action="add", text="x", **arguments))["error"]


async def test_an_isolated_job_starts_fresh_delivers_and_reports_to_the_main_session(home):
    async with home.running() as automation:
        job = await automation.cron.add(HOURLY | {"name": "News", "isolation": {"postToMainPrefix": "Brief"}})
        home.model.script("First.", "Second.")
        await home.pass_time(3600)
        await home.pass_time(3600)
        assert home.model.requests[1].user_text.startswith(f"[cron:{job.id} News] Report")
        assert "First." not in home.model.requests[1].all_text
        assert await home.sent(1002) == ["First.", "Second."]
        assert await home.core.queue.transact(lambda tx: tx.entry("main", f"agent:main:cron:{job.id}"))
        assert [run.summary for run in await automation.cron.runs(job.id, 9)] == ["First.", "Second."]
        await home.write(1001)
        assert "System: Brief: Second." in home.model.requests[-1].user_text


async def test_a_main_job_is_not_held_back_by_an_empty_or_absent_heartbeat(home):
    async with home.running(agents={"defaults": {"heartbeat": {"every": "0m"}}}) as automation:
        job = await automation.cron.add({"schedule": {"at": "10s"}, "payload": {"text": "Water the plants"}})
        await home.pass_time(10)
        assert "Water the plants" in home.model.requests[0].user_text
        assert await home.sent(1001) == ["Answer."]
        with pytest.raises(UserError, match="has had its run"):
            await automation.cron.update(job.id, {"enabled": True})


async def test_a_run_cut_short_is_finished_once(home):
    async with home.running() as automation:
        job = await automation.cron.add(HOURLY)
        home.model.script(Reply("Lost.", hold=(go_on := threading.Event())))
        home.wall_ms += 3_600_000
        automation.cron.scheduler.wake()
        await home.asked(1)
        assert (await automation.cron.jobs())[0].state.running_at_ms
    go_on.set()
    async with home.running() as automation:
        await home.pass_time(60)
        assert await home.sent(1002) == ["Answer."]
        assert len(await automation.cron.runs(job.id, 9)) == 1


async def test_a_crash_before_the_jobs_are_saved_repeats_nothing(home):
    async with home.running() as automation:
        job = await automation.cron.add(HOURLY)
        before = home.jobs_file.read_bytes()
        await home.pass_time(3600)
    home.jobs_file.write_bytes(before)
    async with home.running() as automation:
        await home.pass_time(60)
        assert (len(home.model.requests), await home.sent(1002)) == (1, ["Answer."])
        assert len(await automation.cron.runs(job.id, 9)) == 1
        assert (await automation.cron.jobs())[0].state.next_run_at_ms == ms("2027-01-04T10:00Z")


async def test_a_clock_that_is_wrong_at_boot_neither_repeats_nor_skips(home):
    async with home.running() as automation:
        await automation.cron.add(HOURLY)
        await automation.cron.add(
            {"schedule": {"everyMs": 3_600_000}, "payload": {"message": "x", "to": "1001"}}
        )
        await home.pass_time(3600)
    home.wall_ms = ms("2027-01-04T08:30Z")
    async with home.running() as automation:
        await home.pass_time(45 * 60)
        assert len(home.model.requests) == 2
        home.wall_ms = ms("2027-01-09T15:20Z")
        # The second job waits for the first one's message, which nothing sends here, and then for a pause.
        for _ in range(3):
            await home.pass_time(60)
        late = "Answer.\n\n_This comes 5 days late._"
        assert await home.sent(1001) == await home.sent(1002) == ["Answer.", late]
        assert {job.state.next_run_at_ms for job in await automation.cron.jobs()} == {ms("2027-01-09T16:00Z")}


async def test_jobs_go_on_once_a_clock_that_was_far_ahead_is_corrected(home):
    async with home.running() as automation:
        await automation.cron.add(HOURLY)
        await automation.cron.add(HOURLY | {"schedule": {"at": "2040-01-01T00:00Z"}})
        home.wall_ms = ms("2037-01-04T08:00Z")
        await automation.cron.add(HOURLY | {"schedule": {"everyMs": 3_600_000}})
        await home.pass_time(60)
        assert len(home.model.requests) == 1
        home.wall_ms = ms("2027-01-04T08:01Z")
        await home.pass_time(1800)
        assert (await automation.cron.jobs())[0].state.next_run_at_ms == ms("2037-01-04T09:00Z")
        await home.pass_time(1800)
        due = [job.state.next_run_at_ms for job in await automation.cron.jobs()]
        assert due == [ms("2027-01-04T10:00Z"), ms("2027-01-04T10:00Z"), ms("2040-01-01T00:00Z")]
        await home.pass_time(3540)
        assert len(home.model.requests) == 3


@pytest.mark.parametrize("schedule", [{"at": "1s"}, {"everyMs": 1000}], ids=["at", "every"])
async def test_a_failing_job_backs_off_stops_and_says_so_once(home, schedule):
    home.model.respond = refuse
    async with home.running() as automation:
        job = await automation.cron.add(HOURLY | {"schedule": schedule})
        await home.pass_time(1)
        for failures, wait in enumerate(BACKOFF_SECONDS, 1):
            await home.pass_time(wait - 1)
            assert len(home.model.requests) == failures
            await home.pass_time(2)
        await home.pass_time(86_400)
        assert len(home.model.requests) == 6
        (notice,) = await home.sent(1001)
        assert "failed 6 times" in notice and await home.sent(1002) == []
        home.model.script("Back.")
        await automation.cron.update(job.id, {"enabled": True})
        await home.pass_time(1)
        assert await home.sent(1002) == ["Back."]


async def test_a_job_with_no_account_to_deliver_with_costs_no_model_call(home):
    async with home.running(channels={"telegram": {"enabled": False}}) as automation:
        await automation.cron.add({"schedule": {"at": "1s"}, "payload": {"message": "x", "deliver": True}})
        await home.pass_time(1)
        assert "no chat to deliver to" in home.seen("cron", action="finished")[0].error
        assert home.model.requests == []
        for fields, problem in [
            ({"agentId": "ghost"}, "no agent 'ghost'"),
            ({"payload": {"message": "x", "channel": "slack", "to": "C1"}}, "no such slack"),
        ]:
            with pytest.raises(UserError, match=problem):
                await automation.cron.add(HOURLY | fields)


async def test_a_new_time_given_during_a_run_stands(home):
    async with home.running() as automation:
        job = await automation.cron.add(HOURLY | {"schedule": {"at": "1h"}, "deleteAfterRun": True})
        home.model.script(Reply("First.", hold=(go_on := threading.Event())))
        run = await automation.cron.run_now(job.id, force=True)
        await home.asked(1)
        await automation.cron.update(job.id, {"schedule": {"at": "2h"}})
        go_on.set()
        await run.ended.wait()
        await home.pass_time(7200)
        assert await home.sent(1002) == ["First.", "Answer."]


async def test_jobs_follow_a_reload_and_an_edit_of_the_file(home):
    async with home.running(cron={"enabled": False}) as automation:
        await automation.cron.add(HOURLY)
        await home.pass_time(3600)
        assert home.model.requests == []
        home.jobs_file.write_text(
            home.jobs_file.read_text().replace('"message": "Report"', '"message": "By hand"')
        )
        await home.reload(cron={"enabled": True})
        await home.pass_time(0)
        assert "By hand" in home.model.requests[0].user_text


async def test_an_unreadable_file_is_reported_and_not_overwritten(home, caplog):
    home.jobs_file.parent.mkdir(parents=True)
    home.jobs_file.write_text("{oops")
    async with home.running() as automation:
        await home.pass_time(600)
        assert caplog.text.count("is damaged") == 1
        assert "is damaged" in (await automation.cron.overview()).problems[0]
        with pytest.raises(UserError, match="is damaged"):
            await automation.cron.add(HOURLY)
        assert home.jobs_file.read_text() == "{oops"
        home.jobs_file.unlink()
        assert await automation.cron.add(HOURLY)


@pytest.mark.parametrize(("chat", "is_told"), [(1001, True), (1002, False)], ids=["owner", "member"])
async def test_only_an_owner_learns_why_a_job_fails(home, chat, is_told):
    async with home.running():
        job = await home.tool(chat, action="add", every="1m", text="Report", task=True)
        home.model.respond = lambda asked: Error(400, "A bad request.")
        await home.pass_until_off()
        notice = (await home.sent(chat))[-1]
        runs = await home.tool(chat, action="runs", id=job["id"])
        listed = await home.tool(chat, action="list")
        assert "switched it off" in notice
        for shown in (notice, runs, listed, home.model.requests[-1].all_text):
            assert ("A bad request" in str(shown)) == is_told


async def test_a_job_that_is_running_when_its_author_is_removed_sends_nothing(home):
    async with home.running() as automation:
        job = await home.tool(1002, action="add", every="1h", text="Report", task=True)
        home.model.script(Reply("Late.", hold=(go_on := threading.Event())))
        run = await automation.cron.run_now(job["id"], force=True)
        await home.asked(3)
        await home.reload(channels={"telegram": {"allowFrom": [1001]}})
        go_on.set()
        await run.ended.wait()
        assert await home.sent(1002) == ["Done."]
        assert not (await automation.cron.jobs())[0].enabled


async def test_a_thinking_level_that_a_jobs_model_lacks_is_named(home):
    async with home.running() as automation:
        await automation.cron.add(HOURLY | {"name": "Plain"})
        await automation.cron.add(
            HOURLY | {"name": "Deep", "payload": {"message": "Plan", "thinking": "high"}}
        )
        (notice,) = await automation.cron.thinking_notices()
        assert notice.startswith('The job "Deep": ') and "takes no thinking level" in notice

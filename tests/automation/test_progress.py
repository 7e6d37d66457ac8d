"""A run's state is in the journal, and `jobs.json` follows at an edit or a clean stop."""

import json
import shutil
from contextlib import asynccontextmanager

import pytest

from clawtrio.app import make_removal
from clawtrio.automation import progress
from clawtrio.automation.job_list import JobList
from clawtrio.journal import marks
from clawtrio.journal.schema import changing, journal_path
from tests.automation.conftest import ms
from tests.automation.test_backlog import reminder, save

DAY = 86_400
DAILY = {"id": "daily", "schedule": {"expr": "0 9 * * *"}, "payload": {"message": "News", "to": "1002"}}
ONCE = DAILY | {"id": "once", "schedule": {"at": "2027-01-04T09:00Z"}, "deleteAfterRun": True}
KEPT = ONCE | {"id": "kept", "deleteAfterRun": False}


def stored(home):
    return {job["id"]: job for job in json.loads(home.jobs_file.read_text())["jobs"]}


async def due_times(home):
    return {job.id: job.state.next_run_at_ms for job in await home.automation.cron.jobs()}


async def run_each(home):
    await home.pass_time(3599)
    await home.pass_time(1)


@asynccontextmanager
async def crashing(home):
    """The gateway ends without its last write."""

    async def nothing(self):
        pass

    with pytest.MonkeyPatch.context() as patch:
        async with home.running():
            yield
            patch.setattr(JobList, "save", nothing)


async def crash_after_the_runs(home, *jobs):
    save(home, jobs)
    async with crashing(home):
        await run_each(home)
        assert len(home.model.requests) == len(jobs)
    assert not any("lastRunAtMs" in job["state"] for job in stored(home).values())


def forget_finished_work(db):
    db.execute("DELETE FROM finished")


async def test_runs_leave_the_file_alone_until_an_edit_or_a_clean_stop(home):
    save(home, [DAILY, ONCE, KEPT])
    async with home.running() as automation:
        await home.settle()
        before = home.jobs_file.stat()
        await run_each(home)
        assert (len(home.model.requests), home.jobs_file.stat()) == (3, before)
        await automation.cron.update("kept", {"name": "Edited"})
        assert {key: job["enabled"] for key, job in stored(home).items()} == {"daily": True, "kept": False}
        await home.pass_time(DAY)
        assert stored(home)["daily"]["state"]["nextRunAtMs"] == ms("2027-01-05T09:00Z")
    assert stored(home)["daily"]["state"]["nextRunAtMs"] == ms("2027-01-06T09:00Z")
    async with home.running():
        assert (await home.core.queue.read(progress.of_all_jobs)).by_job == {}


@pytest.mark.parametrize("lost", ["nothing", "the run logs", "the journal"])
async def test_after_a_crash_no_job_runs_twice_and_none_is_lost(home, lost):
    await crash_after_the_runs(home, DAILY, ONCE, KEPT)
    if lost == "the run logs":
        shutil.rmtree(home.jobs_file.parent / "runs")
    elif lost == "the journal":
        journal_path(home.jobs_file.parents[1]).unlink()
    async with home.running() as automation:
        # As after a month, the inbox no longer knows the runs.
        await home.core.journal.run(forget_finished_work)
        await home.pass_time(60)
        assert await due_times(home) == {"daily": ms("2027-01-05T09:00Z"), "kept": None}
        assert not home.seen("cron", action="started")[3:]
        for job in DAILY, ONCE, KEPT:
            assert [run.status for run in await automation.cron.runs(job["id"], 9)] == ["ok"]
        await home.pass_time(DAY)
        assert len(home.model.requests) == 4
    assert {key: job["enabled"] for key, job in stored(home).items()} == {"daily": True, "kept": False}


NOON = "2027-01-04T12:00Z"


@pytest.mark.parametrize(
    ("job", "edit", "due"),
    [
        (DAILY, {"name": "Renamed"}, "2027-01-05T09:00Z"),
        (DAILY, {"enabled": False}, None),
        (DAILY, {"schedule": {"expr": "0 12 * * *"}}, NOON),
        (DAILY, {"schedule": {"at": NOON}}, NOON),
        (DAILY, {"state": {"nextRunAtMs": ms("2027-01-07T09:00Z")}}, "2027-01-07T09:00Z"),
        (ONCE, {"schedule": {"at": NOON}}, NOON),
        (ONCE, {"schedule": {"expr": "0 12 * * *"}}, NOON),
        (KEPT, {"name": "Renamed"}, None),
    ],
)
async def test_an_edit_by_hand_of_a_file_that_lacks_the_latest_run_holds_and_repeats_nothing(
    home, job, edit, due
):
    await crash_after_the_runs(home, job)
    save(home, [stored(home)[job["id"]] | edit])
    async with home.running() as automation:
        await home.pass_time(60)
        assert await due_times(home) == {job["id"]: due and ms(due)}
        assert ((await automation.cron.jobs())[0].name == "Renamed") == ("name" in edit)
        assert len(home.seen("cron", action="started")) == 1


async def test_a_one_off_that_is_given_a_later_time_by_hand_runs_then(home):
    save(home, [KEPT])
    async with home.running():
        await run_each(home)
    overdue = KEPT | {"id": "overdue", "state": {"nextRunAtMs": ms("2027-01-04T08:30Z")}}
    moved = {"enabled": True, "schedule": {"at": NOON}}
    save(home, [stored(home)["kept"] | moved, overdue | moved])
    async with home.running():
        await home.settle()
        assert await due_times(home) == {"kept": ms(NOON), "overdue": ms(NOON)}


async def test_an_editor_that_saves_an_old_copy_repeats_nothing(home):
    save(home, [DAILY, ONCE])
    async with home.running() as automation:
        await home.settle()
        opened = stored(home)
        await run_each(home)
        await automation.cron.update("daily", {"name": "From a chat"})
        save(home, [opened["daily"] | {"name": "By hand"}, opened["once"]])
        await home.pass_time(60)
        assert [job.name for job in await automation.cron.jobs()] == ["By hand"]
        assert len(home.seen("cron", action="started")) == 2


async def test_the_file_is_brought_up_to_date_before_another_takes_its_place(home):
    save(home, [DAILY])
    async with home.running():
        await run_each(home)
        await home.reload(cron={"store": "cron/other.json"})
        assert await due_times(home) == {}
        assert stored(home)["daily"]["state"]["lastStatus"] == "ok"


async def test_a_restored_backup_still_owes_the_run_that_its_journal_lacks(home):
    """A backup copies the run logs after the journal, whose outbox would have had the answer."""
    state, copy = home.jobs_file.parents[1], home.path / "copy"
    save(home, [ONCE])
    async with home.running():
        await home.settle()
    shutil.copytree(state, copy)
    async with home.running():
        await run_each(home)
    shutil.copytree(state / "cron/runs", copy / "cron/runs")
    shutil.rmtree(state)
    with changing(copy.rename(state)) as db:
        marks.put(db, marks.RESTORED_AT, str(home.wall_ms + 1))
    async with home.running():
        await home.pass_time(1)
        assert await home.sent(1002) == ["Answer."]


@pytest.mark.parametrize("has_written", [True, False])
async def test_forgetting_a_person_leaves_nothing_of_their_finished_reminder(home, monkeypatch, has_written):
    if not has_written:
        save(home, [ONCE | reminder(1002) | {"payload": {"text": "Pills"}}])
    async with home.running() as automation:
        if has_written:
            await home.tool(1002, action="add", at="1h", text="Pills")
        await run_each(home)
        assert await automation.cron.jobs() == [] and "Pills" in home.jobs_file.read_text()
        (home.path / ".clawdbot/clawdbot.json").write_text(json.dumps(home.config))
        monkeypatch.setenv("HOME", str(home.path))

        async def reload():
            await home.reload(channels={"telegram": {"allowFrom": [1001]}})

        await make_removal(home.core, automation.cron, reload).forget("telegram:1002")
        files = (path for path in (home.path / ".clawdbot").rglob("*") if path.is_file())
        assert [path.name for path in files if b"Pills" in path.read_bytes()] == []

"""Many overdue jobs run a few at a time. These tests count turns and messages, on a clock that they move."""

import json
import threading

import pytest

from clawtrio.automation import backlog
from clawtrio.journal import outbox
from clawtrio.journal.records import Work
from clawtrio.messages import Address, Inbound, Sender
from tests.automation.conftest import OWNER
from tests.fakes.model import Error, Reply

OWNERS_CHAT, MEMBERS_CHAT = 1001, 1002
HOUR_MS = 3_600_000


def reminder(chat=OWNERS_CHAT):
    address = {"channel": "telegram", "account_id": "default", "chat_id": str(chat)}
    session = "main" if chat == OWNERS_CHAT else f"telegram:dm:{chat}"
    rights = {"owner": True, "payer": f"telegram:{chat}"}
    return {"creator": {"sessionKey": f"agent:main:{session}", "address": address, "rights": rights}}


# Each has the key of its payload's text, and its other fields.
KINDS = {
    "reminders": ("text", reminder()),
    "system events": ("text", {}),
    "isolated turns": ("message", {"delivery": {"mode": "announce"}}),
    "isolated turns that wake the main session": ("message", {"wakeMode": "now"}),
}


def jobs_of(kind, count, due_ms, name="job", **more):
    key, fields = KINDS[kind]
    one_off = {"schedule": {"atMs": due_ms}, "deleteAfterRun": True}
    return [
        {"id": f"{name}-{n:03}", "payload": {key: f"{name} {n}"}} | one_off | fields | more
        for n in range(count)
    ]


def save(home, jobs):
    home.jobs_file.parent.mkdir(parents=True, exist_ok=True)
    home.jobs_file.write_text(json.dumps({"version": 1, "jobs": jobs}))


def finished(home):
    return [each.job_id for each in home.seen("cron", action="finished", status="ok")]


async def deliver(home):
    """Do as the chat's service would, and take every reply that waits."""

    def take(tx):
        rows = outbox.waiting_on(tx.db, "telegram")
        for row in rows:
            tx.reply_sent(row, str(row.seq))
        return [row.delivery.message.text for row in rows]

    await home.settle()
    return await home.core.queue.transact(take, sync=False)


async def ask(home, chat):
    to = Address("telegram", "default", str(chat))
    key = home.core.snapshots.current.household.session_key("main", "telegram", "default", "dm", str(chat))
    message = Inbound(to, "1", Sender(str(chat)), "A question", home.wall_ms, "dm", str(chat))
    work = Work(
        f"question/{chat}", "main", key, "chat", message.text, message=message, reply_to=to, rights=OWNER
    )
    await home.core.queue.submit(work)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_person_waits_for_one_run_of_500(home, kind):
    save(home, jobs_of(kind, 500, home.wall_ms - HOUR_MS))
    go_on = threading.Event()
    home.model.respond = lambda asked: (
        "Yours." if "A question" in asked.user_text else Reply("A job's.", hold=go_on)
    )
    async with home.running():
        await (home.settle() if kind == "reminders" else home.asked(1))
        for chat in OWNERS_CHAT, MEMBERS_CHAT:
            await ask(home, chat)
        go_on.set()
        for _ in range(3):
            await home.pass_time(60)
        assert len(finished(home)) == 1
        assert (await home.sent(OWNERS_CHAT)).index("Yours.") <= 1
        assert await home.sent(MEMBERS_CHAT) == ["Yours."]
        asked = ["A question" in each.user_text for each in home.model.requests]
        assert asked.count(True) == 2 and asked.count(False) <= (2 if "wake" in kind else 1)


@pytest.mark.parametrize("kind", KINDS)
async def test_each_overdue_job_runs_once_and_in_order_across_a_restart(home, kind):
    jobs = jobs_of(kind, 6, home.wall_ms - HOUR_MS)
    save(home, jobs)
    for rounds in 2, 4:
        async with home.running() as automation:
            for number in range(rounds):
                for seconds in (1, backlog.CHAT_PAUSE_SECONDS) if number else ():
                    await home.pass_time(seconds)
                assert len(await deliver(home)) == 1
            left = await automation.cron.jobs()
    assert (finished(home), left) == ([job["id"] for job in jobs], [])


async def test_reminders_for_many_chats_leave_the_account_room_and_a_stuck_chat_holds_only_its_own(
    home, monkeypatch
):
    monkeypatch.setattr(backlog, "MAX_SENDING_SECONDS", 1000)
    chats, due = [OWNERS_CHAT, MEMBERS_CHAT, 1003], home.wall_ms - HOUR_MS
    save(home, [job for chat in chats for job in jobs_of("reminders", 5, due, str(chat), **reminder(chat))])
    async with home.running(channels={"telegram": {"allowFrom": chats}}):
        for expected in [1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]:
            await home.settle()
            assert [len(await home.sent(chat)) for chat in chats] == expected
            await home.pass_time(1000)
            await home.pass_time(1)


async def test_a_reminder_that_is_on_time_passes_the_backlog(home):
    overdue = jobs_of("reminders", 20, home.wall_ms - HOUR_MS)
    save(home, overdue + jobs_of("reminders", 3, home.wall_ms + 60_000, "punctual"))
    async with home.running():
        await home.pass_time(60)
        assert sorted(finished(home)) == ["job-000", "punctual-000", "punctual-001", "punctual-002"]


@pytest.mark.limit("Automation: Jobs that start together")
@pytest.mark.parametrize(("count", "started"), [(10, 10), (11, 1)])
async def test_many_jobs_at_one_moment_are_a_backlog_too(home, count, started):
    save(home, jobs_of("reminders", count, home.wall_ms + 60_000))
    async with home.running():
        await home.pass_time(60)
        assert len(finished(home)) == started


async def test_a_job_that_waits_can_be_changed_removed_and_run(home):
    save(home, jobs_of("reminders", 5, home.wall_ms - HOUR_MS))
    async with home.running() as automation:
        await home.settle()
        await automation.cron.remove("job-001")
        await automation.cron.update("job-002", {"enabled": False})
        await (await automation.cron.run_now("job-003", force=False)).ended.wait()
        await automation.cron.update("job-004", {"payload": {"text": "changed"}})
        sent = []
        for _ in range(4):
            sent += await deliver(home)
            await home.pass_time(1)
            await home.pass_time(60)
        assert [text.splitlines()[0] for text in sent] == [
            f"Reminder: {text}" for text in ("job 0", "job 3", "changed")
        ]


async def test_a_job_that_is_added_by_hand_is_seen_while_all_others_wait(home):
    save(home, jobs_of("reminders", 3, home.wall_ms - HOUR_MS))
    async with home.running():
        await home.settle()
        stored = json.loads(home.jobs_file.read_text())["jobs"]
        save(home, stored + jobs_of("reminders", 1, home.wall_ms + 60_000, "added"))
        await home.pass_time(60)
        assert finished(home) == ["job-000", "added-000"]


async def test_tasks_that_wait_for_their_model_hold_no_reminder_and_no_system_event_for_long(home):
    home.model.respond = lambda asked: Error(402, "No credit.")
    due = home.wall_ms - HOUR_MS
    tasks, events = jobs_of("isolated turns", 2, due - 1, "task"), jobs_of("system events", 1, due, "event")
    save(home, tasks + events + jobs_of("reminders", 1, due))
    async with home.running():
        await home.asked(1)
        await home.pass_time(0)
        assert finished(home) == ["job-000"]
        await home.pass_time(backlog.MAX_TURN_SECONDS)
        await home.pass_time(1)
        assert finished(home) == ["job-000", "event-000"]

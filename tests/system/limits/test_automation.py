"""Jobs, hooks and waiting lines at their limit and just past it."""
# ruff: noqa: F811

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from clawtrio.automation import hooks, run_log
from clawtrio.automation.editing import new_job, patched
from clawtrio.automation.jobs import Change, Creator, Parties
from clawtrio.automation.progress import Recorded
from clawtrio.automation.store import Store
from clawtrio.automation.system_events import Busy
from clawtrio.errors import UserError
from clawtrio.messages import Rights
from tests.automation.conftest import home  # noqa: F401
from tests.fakes.model import FakeModel, Reply
from tests.gateway.kit import config_for
from tests.support.gateway import Gateway
from tests.tools.mounted import save

NOW = 1_800_000_000_000
JOB = {"schedule": {"everyMs": 3_600_000}, "payload": {"text": "Tea"}}


@pytest.mark.parametrize(
    ("fields", "limit", "past", "said"),
    [
        pytest.param(
            lambda size: {"payload": {"text": "a" * size}},
            32_000,
            32_001,
            "32,000 characters",
            marks=pytest.mark.limit("Automation: A job's text; its name"),
        ),
        pytest.param(
            lambda size: {"name": "a" * size},
            200,
            201,
            "200 characters",
            marks=pytest.mark.limit("Automation: A job's text; its name"),
        ),
        pytest.param(
            lambda length: {"schedule": {"everyMs": length}},
            1000,
            999,
            "under a second",
            marks=pytest.mark.limit("Automation: Shortest interval"),
        ),
        pytest.param(
            lambda size: {"schedule": {"expr": ("1," * 245 + "2 * * * *").ljust(size)}},
            500,
            501,
            "500 characters",
            marks=pytest.mark.limit("Automation: A cron expression"),
        ),
    ],
)
def test_a_job_that_is_added_or_changed(fields, limit, past, said):
    for make in lambda given: new_job(JOB | given, NOW), lambda given: patched(new_job(JOB, NOW), given, NOW):
        assert make(fields(limit)).state.next_run_at_ms > NOW
        with pytest.raises(UserError, match=said):
            make(fields(past))


@pytest.mark.limit("Automation: Shortest interval")
def test_an_interval_that_is_written_into_the_file(tmp_path):
    jobs = [JOB | {"id": str(length), "schedule": {"everyMs": length}} for length in (1000, 999)]
    store = Store(save(tmp_path / "jobs.json", json.dumps({"jobs": jobs})))
    assert list(store.load(NOW, Recorded({}, 0))) == ["1000"]
    assert "under a second" in store.problems[0] and '"999"' in store.path.read_text()


@pytest.mark.limit("Automation: Shortest interval")
async def test_an_interval_from_a_chat(home):
    async with home.running():
        assert (await home.tool(1001, action="add", text="Tea", every="60s"))["schedule"] == "every 1m"
        assert "shortest interval" in (await home.tool(1001, action="add", text="Tea", every="59s"))["error"]


@pytest.mark.limit("Automation: Jobs")
async def test_the_jobs_of_one_session(home):
    ann, ben = (Creator(f"agent:main:{name}", None, Rights()) for name in ("ann", "ben"))
    async with home.running() as automation:
        for _ in range(50):
            await automation.cron.add(JOB, ann)
        with pytest.raises(UserError, match="50 jobs already"):
            await automation.cron.add(JOB, ann)
        await automation.cron.add(JOB, ben)
        assert len(await automation.cron.jobs()) == 51


@pytest.mark.limit("Automation: Lines that wait for a session's next turn")
async def test_lines_that_wait(home):
    lines = [str(number).ljust(8000, "a") for number in range(21)]
    async with home.running() as automation:
        for line in lines:
            await automation.note(line + "!")
        await home.write(1001)
    shown = [line for line in home.model.requests[0].user_text.splitlines() if line.startswith("System: ")]
    assert shown[:-1] == [f"System: {line}" for line in lines[1:]]
    assert shown[-1].startswith("System: 1 earlier report(s)")


@pytest.mark.limit("Automation: A job's run log")
def test_a_run_log(tmp_path):
    def run(number):
        return Change(job_id="job", action="finished", run_id=f"{number:04}", summary="a" * 900)

    def numbers():
        return [int(each.run_id) for each in run_log.read(path, 10_000)]

    run_log.append(path := tmp_path / "job.jsonl", run(0), Parties())
    line = path.read_text()
    # The padding makes each line 1,000 bytes, and leaves room for exactly one of ours.
    earlier = "".join(line.strip().replace("0000", f"{n:04}").ljust(999) + "\n" for n in range(1999))
    save(path, " " * (1000 - len(line)) + earlier)
    run_log.append(path, run(1999), Parties())
    assert (path.stat().st_size, numbers()) == (2_000_000, list(range(2000)))
    run_log.append(path, run(2000), Parties())
    assert 999_000 <= path.stat().st_size <= 1_000_000 and numbers() == list(range(1001, 2001))


@pytest.mark.limit("Automation: Hooks that wait for a turn")
@pytest.mark.parametrize("sessions", [2, 300, "main"])
async def test_hooks_that_come_at_once(home, sessions):
    hold, refused = threading.Event(), []
    home.model.respond = lambda asked: Reply("Done.", hold=hold)

    async def send(number):
        try:
            if sessions == "main":
                await automation.wake("Look", now=True, origin="hook")
            else:
                await hooks.start(home.core.queue, hooks.Task("Look", session_key=str(number % sessions)))
        except Busy as error:
            refused.append(str(error))

    async with home.running() as automation, trio.open_nursery() as nursery:
        for number in range(300):
            nursery.start_soon(send, number)
    hold.set()
    assert len(refused) == 100 and refused[0].startswith("200 ")


@pytest.mark.limit("Automation: Hooks that wait for a turn")
def test_the_answer_to_one_hook_too_many(tmp_path):
    hold, token = threading.Event(), {"X-Clawdbot-Token": "fake-hook-token"}
    with (
        FakeModel(lambda asked: Reply("Done.", hold=hold)) as model,
        Gateway(tmp_path, config_for(model)) as gateway,
    ):
        gateway.start(hooks={"enabled": True, "token": "fake-hook-token"})
        body = {"message": "Look", "deliver": False}
        with ThreadPoolExecutor(8) as pool:
            statuses = Counter(
                pool.map(lambda _: gateway.http("POST", "/hooks/agent", body, token).status, range(201))
            )
        hold.set()
    assert statuses == {202: 200, 429: 1}

"""How much work an agent may hand on, how long it waits for it, and how much of other sessions it sees."""

import json
from contextlib import closing

import pytest
import trio

from clawtrio.app import Core
from clawtrio.journal import session_index
from clawtrio.messages import Rights
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.tools.delegation import Delegation
from clawtrio.runtime.turn.tools.sessions import Directory
from clawtrio.sessions.entry import SessionEntry
from tests.agent.scripted import reopen, user
from tests.runtime.conftest import InlineJournal
from tests.tools.kit import Turn


@pytest.fixture
def start(tmp_path):
    """A turn of the API's, in a gateway that works nothing off by itself."""
    journal = InlineJournal(tmp_path / "journal")

    def start(**subagents):
        config = {"agents": {"defaults": {"subagents": subagents}}}
        core = Core(Snapshot(Turn(tmp_path, (), config).context.config, None), journal, None, None)
        directory = Directory(core.snapshots, core.queue)
        tools = [*directory.tools, *Delegation(core.snapshots, core.queue, core.lanes, directory).tools]
        return core, Turn(tmp_path, tools, config, rights=Rights(trusted=True), origin="api")

    with closing(journal.db):
        yield start


def add_session(core, number, **fields):
    entry = SessionEntry(f"id{number}", 1 + number, **fields)
    session_index.put(core.journal.db, "main", key := f"agent:main:dm:{number}", entry)
    return key


@pytest.mark.limit("Delegation: Sub-agents running at once")
@pytest.mark.parametrize(("settings", "at_once"), [({}, 8), ({"maxConcurrent": 3}, 3)])
async def test_sub_agents_running(start, nursery, autojump_clock, settings, at_once):
    (core, turn), began = start(**settings), []

    async def work(lane):
        began.append(trio.current_time())
        await trio.sleep(10)
        return False

    nursery.start_soon(core.lanes.run, work)
    for _ in range(at_once + 1):
        await turn.ok("sessions_spawn", task="count")
    await trio.sleep(100)
    assert began == [0] * at_once + [10]


@pytest.mark.limit("Delegation: Sub-agents running or waiting")
@pytest.mark.parametrize(("settings", "limit"), [({}, 20), ({"maxConcurrent": 30}, 30)])
async def test_sub_agents_started_at_the_same_moment(start, settings, limit):
    (core, turn), results = start(**settings), []

    async def spawn():
        results.append(await turn.call("sessions_spawn", task="count"))

    async with trio.open_nursery() as nursery:
        for _ in range(limit + 1):
            nursery.start_soon(spawn)
    assert (len(core.lanes.active()), sum(result.is_error for result in results)) == (limit, 1)
    assert f"{limit} sub-agents are running or waiting" in await turn.error("sessions_spawn", task="count")


@pytest.mark.limit("Delegation: Wait in `sessions_send`")
@pytest.mark.parametrize(("asked", "waited"), [(599, 599), (600, 600), (601, 600)])
async def test_the_wait_for_another_session(start, autojump_clock, asked, waited):
    core, turn = start()
    sent = await turn.ok("sessions_send", sessionKey=add_session(core, 0), message="hi", timeoutSeconds=asked)
    assert (json.loads(sent)["status"], trio.current_time()) == ("timeout", waited)


@pytest.mark.limit("Delegation: Sessions listed, of an agent's 1,000 newest")
async def test_sessions_listed(start):
    async def listed(**wanted):
        return [row["key"] for row in json.loads(await turn.ok("sessions_list", **wanted))["sessions"]]

    core, turn = start()
    session_index.put(core.journal.db, "main", oldest := "agent:main:cron:a", SessionEntry("id", 0))
    keys = [add_session(core, number) for number in range(999)]
    assert await listed(limit=50) == await listed(limit=51) == keys[::-1][:50]
    assert await listed(kinds=["cron"]) == [oldest]
    add_session(core, 999)
    assert await listed(kinds=["cron"]) == []


@pytest.mark.limit("Delegation: Messages read, and characters of each")
@pytest.mark.parametrize("with_tools", [False, True])
async def test_messages_read(start, with_tools):
    core, turn = start()
    said = [str(number).ljust(4000, ".") for number in range(201)]
    transcript = await reopen(core.snapshots.current.agent("main").sessions_dir / "id0.jsonl")
    await transcript.append(*map(user, said[:-1]), user(said[-1] + "."))
    read = await turn.ok(
        "sessions_history", sessionKey=add_session(core, 0), limit=201, includeTools=with_tools
    )
    assert [each["text"] for each in json.loads(read)["messages"]] == [*said[1:-1], f"{said[-1]} [cut]"]

import threading
import weakref

import pytest
import trio

from clawtrio.journal.records import Work
from clawtrio.messages import Address, Inbound, Sender
from clawtrio.runtime.queue import housekeeping
from clawtrio.runtime.queue.lanes import Lane, Lanes
from clawtrio.runtime.queue.rules import QueueRules
from tests.agent.scripted import new_transcripts

CHAT = Address("telegram", "default", "1")


def work(name, session="agent:main:main"):
    message = Inbound(CHAT, name, Sender("1"), name, 0, "dm", "1")
    return Work(name, "main", session, "chat", name, message=message, reply_to=CHAT)


@pytest.mark.parametrize(
    ("rules", "arrivals", "starts"),
    [
        (QueueRules("collect", 1000, 0, 20, "summarize"), [0, 30], [0, 30]),
        (QueueRules("collect", 1000, 0, 20, "summarize"), [0, 2], [0, 10]),
        (QueueRules("collect", 1000, 0, 20, "summarize"), [0, 9.5, 10.25], [0, 11.25]),
        (QueueRules("interrupt", 1000, 0, 20, "summarize"), [0, 2], [0, 2]),
        (QueueRules("collect", 0, 2000, 20, "summarize"), [0, 1, 2.5], [4.5]),
        # Someone who never pauses is answered all the same.
        pytest.param(
            QueueRules("collect", 0, 2000, 20, "summarize"),
            [n * 1.5 for n in range(14)],
            [20],
            marks=pytest.mark.limit("Queue: Wait for a busy chat to pause"),
        ),
    ],
)
async def test_when_turns_of_ten_seconds_start(configured, nursery, autojump_clock, rules, arrivals, starts):
    lanes, started = Lanes(configured()), []

    async def turn(lane):
        started.append(trio.current_time())
        with lane.begin((work("running"),)):
            await trio.sleep(10)
        lane.end()
        return False

    nursery.start_soon(lanes.run, turn)
    for at in arrivals:
        await trio.sleep_until(at)
        lanes.wake(work(str(at)), rules)
    await trio.sleep(100)
    assert (started, lanes.active()) == (starts, [])


async def test_memory_is_given_back_once_after_turns(
    configured, nursery, autojump_clock, monkeypatch, tmp_path
):
    transcripts = new_transcripts()
    idle = weakref.ref(await transcripts.open(tmp_path / "idle", "idle", "/"))
    in_use = await transcripts.open(tmp_path / "in use", "in use", "/")
    lanes, given_back = Lanes(configured()), threading.Semaphore(0)
    monkeypatch.setattr(housekeeping, "give_back_memory", given_back.release)

    async def turn(lane):
        return False

    nursery.start_soon(lanes.run, turn)
    nursery.start_soon(housekeeping.give_back_after_turns, lanes, transcripts)
    await trio.sleep(3600)
    assert idle()
    assert not given_back.acquire(blocking=False)
    for name in "ab":
        lanes.wake(work(name))
        await trio.sleep(1)
    await trio.sleep(3600)
    assert await trio.to_thread.run_sync(lambda: given_back.acquire(timeout=60))
    assert not idle()
    assert await transcripts.open(in_use.path, "in use", "/") is in_use
    await trio.sleep(3600)
    assert not given_back.acquire(blocking=False)


async def test_a_message_heard_of_late_does_not_interrupt_its_own_turn():
    lane = Lane(work("a"), None)
    scope = lane.begin((work("a"),))
    lane.wake(work("a"), QueueRules("interrupt", 0, 0, 20, "summarize"))
    assert not scope.cancel_called


async def test_a_turn_may_wait_again_after_a_wait_that_timed_out(autojump_clock):
    slots = trio.CapacityLimiter(1)
    lane = Lane(work("a"), slots)
    await lane.take_slot()
    with trio.move_on_after(1):
        async with lane.without_slot():
            await trio.sleep_forever()
    async with lane.without_slot():
        assert slots.available_tokens == 1
    assert slots.available_tokens == 0
    lane.release_slot()
    assert slots.available_tokens == 1


async def test_a_failing_lane_is_retried_and_disturbs_no_other(configured, nursery, autojump_clock):
    lanes, done, faults = Lanes(configured()), [], [OSError()] * 2

    async def turn(lane):
        if lane.session_key == "agent:main:shaky" and faults:
            raise faults.pop()
        await trio.sleep(1)
        done.append(lane.session_key)
        return False

    nursery.start_soon(lanes.run, turn)
    for session in ("agent:main:shaky", "agent:main:sound"):
        lanes.wake(work("a", session))
    await trio.sleep(10)
    assert done == ["agent:main:sound", "agent:main:shaky"]

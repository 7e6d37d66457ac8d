from itertools import pairwise

import pytest
import trio

from clawtrio.app import Core
from clawtrio.config.schema.channels import Retry
from clawtrio.journal import outbox
from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Delivery
from clawtrio.messages import Address, Outbound
from clawtrio.ports import SendFailed
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.supervise import supervise

CHAT = Address("telegram", "default", "-5")


class Service:
    def __init__(self):
        self.attempts = []
        self.faults = []

    async def send(self, message):
        self.attempts.append((message.text, trio.current_time()))
        if self.faults:
            if (fault := self.faults.pop(0)) == "hang":
                await trio.sleep_forever()
            raise fault
        return str(len(self.attempts))

    def edit_interval(self, address):
        return 3.5

    async def edit(self, message, message_id):
        await self.send(message)

    async def delete(self, address, message_id):
        raise NotImplementedError


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def sender(service, journal, configured):
    queue = Core(Snapshot(configured(), None), journal, None, None).queue
    return OutboxWorker(("telegram", "default"), service, Retry(jitter=0), queue)


def owe(journal, *texts):
    outbox.add(journal.db, [Delivery(Outbound(CHAT, text, text)) for text in texts], 0)


async def run_for(sender, seconds):
    with trio.move_on_after(seconds):
        await supervise("sender", sender.run)


async def test_quick_attempts_give_way_to_capped_ones_and_order_holds(
    autojump_clock, sender, service, journal
):
    owe(journal, "a", "b")
    service.faults = [SendFailed("down")] * 18
    await run_for(sender, 1000)
    texts, times = zip(*service.attempts, strict=True)
    assert texts == (*"a" * 19, "b")
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert pauses == pytest.approx([0.4, 0.8, 5, *[10] * 13, 30, 30, 0])
    assert outbox.count_by_state(journal.db) == {}


async def test_a_row_handed_to_a_busy_chat_is_not_sent_twice(autojump_clock, sender, service, journal):
    service.faults = [SendFailed("down")]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_for, sender, 10)
        for text in "abc":
            await trio.sleep(0.3)
            owe(journal, text)
            sender.wake(CHAT, outbox.oldest(journal.db, CHAT))
    assert [text for text, _ in service.attempts] == ["a", "a", "b", "c"]


async def test_retry_after_outranks_the_cap(autojump_clock, sender, service, journal):
    owe(journal, "a")
    service.faults = [SendFailed("flood", retry_after=45)]
    await run_for(sender, 100)
    assert service.attempts == [("a", 0), ("a", 45)]


async def test_a_full_disk_does_not_repeat_a_send(autojump_clock, sender, service, journal, nursery):
    owe(journal, "a", "b")
    journal.failure = StorageError("the disk is full")
    nursery.start_soon(run_for, sender, 1000)
    await trio.sleep(600)
    assert [text for text, _ in service.attempts] == ["a"]
    journal.failure = None
    await trio.sleep(31)
    assert [text for text, _ in service.attempts] == ["a", "b"]


@pytest.mark.limit("Queue: One send")
async def test_a_send_that_hangs_is_tried_again_and_does_not_hold_up_a_shutdown(
    autojump_clock, sender, service, journal
):
    owe(journal, "a")
    service.faults = ["hang", "hang"]
    await run_for(sender, 400)
    assert service.attempts == [("a", 0), ("a", 300.4)]
    assert (trio.current_time(), outbox.count_by_state(journal.db)) == (403, {"waiting": 1})


async def test_a_bug_in_an_adapter_parks_only_that_reply(autojump_clock, sender, service, journal):
    owe(journal, "a", "b")
    service.faults = [KeyError("oops")]
    await run_for(sender, 100)
    assert [text for text, _ in service.attempts] == ["a", "b"]
    assert [row.delivery.message.text for row in outbox.parked(journal.db, 10)] == ["a"]


async def test_the_topics_of_a_group_share_one_pace_of_drafts(autojump_clock, sender, service):
    for second in range(10):
        topic = Address("telegram", "default", "-5", str(second % 3))
        await sender.show_draft(Outbound(topic, "key", "draft"), "7", None)
        await trio.sleep(1)
    assert [at for _, at in service.attempts] == [0, 4, 8]


async def test_a_draft_with_no_answer_is_a_failure_as_it_may_have_arrived(autojump_clock, sender, service):
    service.faults = ["hang"]
    with pytest.raises(SendFailed):
        await sender.show_draft(Outbound(CHAT, "key", "draft"), None, None)


@pytest.mark.limit("Queue: Sends at once, for each account")
@pytest.mark.parametrize("chats", [5, 1000])
async def test_sends_past_four_wait_for_a_place(autojump_clock, sender, service, journal, chats):
    messages = [Outbound(Address("telegram", "default", str(n)), str(n), str(n)) for n in range(chats)]
    journal.db.execute("BEGIN")
    outbox.add(journal.db, map(Delivery, messages), 0)
    service.faults = ["hang"] * 4
    await run_for(sender, 400)
    assert [at for _, at in service.attempts[:5]] == [0] * 4 + [300]
    assert (len(service.attempts), outbox.count_by_state(journal.db)) == (chats + 4, {})


@pytest.mark.limit("Queue: Sends at once, for each account")
async def test_a_slow_disk_leaves_at_most_four_sends_unrecorded(autojump_clock, sender, service, journal):
    messages = [Outbound(Address("telegram", "default", str(n)), str(n), str(n)) for n in range(20)]
    outbox.add(journal.db, map(Delivery, messages), 0)
    commit, unrecorded = journal.commit, []

    async def slow_commit(*arguments):
        await trio.sleep(1)
        unrecorded.append(len(service.attempts) - (20 - outbox.count_by_state(journal.db)["waiting"]))
        return await commit(*arguments)

    journal.commit = slow_commit
    await run_for(sender, 100)
    assert (max(unrecorded), len(service.attempts)) == (4, 20)

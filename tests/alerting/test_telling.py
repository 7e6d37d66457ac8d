"""The teller and the watchers of accounts and parked work, on the real outbox and a mock clock."""

from contextlib import asynccontextmanager

import pytest
import trio

from clawtrio.alerting import teller as teller_module
from clawtrio.alerting.accounts import AccountWatcher
from clawtrio.alerting.parked_watch import watch_parked
from clawtrio.alerting.teller import Teller
from clawtrio.alerts import Alert
from clawtrio.app import Core
from clawtrio.config import config_from_dict
from clawtrio.errors import UserError
from clawtrio.journal import outbox
from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.ports import SendFailed, SendRefused
from clawtrio.runtime.inbound import accounts as accounts_module
from clawtrio.runtime.queue.replies import alerts_as_text
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.supervise import REPORTS_TO, supervise
from clawtrio.wakeup import Wakeup
from tests.runtime.conftest import InlineJournal

HOUR = 3600
NO_CREDIT = Alert("credit", "The credit is used up.", "Add some.", "There is credit again.")


class Line:
    """One account's channel. A mock clock would jump past a socket."""

    def __init__(self):
        self.sent, self.attempts = [], 0
        self.send_error = self.connect_error = None
        self.send_seconds = 0

    async def run(self, ingress):
        while not self.connect_error:
            ingress.connected()
            await trio.sleep(10)
        raise self.connect_error

    async def send(self, message):
        self.attempts += 1
        await trio.sleep(self.send_seconds)
        if self.send_error:
            raise self.send_error
        self.sent.append(message.text)
        return "1"


class House:
    """An owner with a chat on each of two accounts."""

    def __init__(self, tmp_path):
        self.journal = InlineJournal(tmp_path / "journal.sqlite3")
        self.first, self.second = Line(), Line()
        accounts = {"first": {"botToken": "1:the-first-secret"}, "second": {"botToken": "2:b"}}
        self.settings = {"channels": {"telegram": {"allowFrom": [1001], "accounts": accounts}}}
        self.environ = {"HOME": str(tmp_path)}

    @property
    def sent(self):
        return self.first.sent + self.second.sent

    @asynccontextmanager
    async def running(self):
        config = config_from_dict(self.settings, environ=self.environ)
        self.core = core = Core(Snapshot(config, None), self.journal, None, None)
        parts, parked = (core.alerts, core.snapshots, core.queue), Wakeup()
        watcher = AccountWatcher(*parts, core.accounts)
        teller = Teller(*parts, core.workers, working=watcher.working, sending=core.accounts.sending)
        core.accounts.on_change = lambda: (watcher.wakeup.set(), teller.wakeup.set())
        core.queue.on_parked_changed.append(parked.set)
        await teller.load()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(teller.run)
            nursery.start_soon(watcher.run)
            nursery.start_soon(watch_parked, *parts, parked)
            await core.accounts.reconcile(nursery)
            await trio.sleep(5)
            yield core.alerts
            nursery.cancel_scope.cancel()

    async def park(self, name, reason):
        work = Work(name, "main", "agent:main:main", "system", "private words")
        await self.core.queue.transact(lambda tx: tx.enqueue(work, park_for=reason))
        await trio.sleep(30)


@pytest.fixture
def house(tmp_path, monkeypatch):
    house = House(tmp_path)
    monkeypatch.setattr(accounts_module, "open_channel", lambda _, __, name, *rest: getattr(house, name))
    monkeypatch.setattr(teller_module, "now_ms", lambda: 0)
    yield house
    house.journal.db.close()


async def test_alerts_share_a_message_and_an_idle_teller_writes_nothing(house, autojump_clock):
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(1)
        alerts.report("other", [Alert("key", "A [link](x) to *it*.", "Run `a_b`.", "Over.")])
        await trio.sleep(5)
        (text,) = house.sent
        assert "The credit is used up." in text
        assert r"A \[link\](x) to \*it\*." in text
        assert "`a_b`" in text
        statements = []
        house.journal.db.set_trace_callback(statements.append)
        await trio.sleep(HOUR)
        assert (statements, len(house.sent)) == ([], 1)


async def test_a_flapping_fault_is_over_only_once_it_stays_away(house, autojump_clock):
    async with house.running() as alerts:
        for _ in range(20):
            for state in ([NO_CREDIT], []):
                alerts.report("models", state)
                await trio.sleep(60)
        assert ["Resolved" in text for text in house.sent] == [False, True, False]
        await trio.sleep(HOUR)
        assert house.sent[3:] == ["**Resolved:** There is credit again."]


async def test_an_earlier_runs_alert_lasts_until_its_scope_is_reported(house, autojump_clock):
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(30)
    async with house.running() as alerts:
        await trio.sleep(HOUR)
        assert (alerts.current, len(house.sent)) == ([("models", NO_CREDIT)], 1)
        alerts.report("models", [])
        await trio.sleep(30)
    async with house.running() as alerts:
        await trio.sleep(HOUR)
        assert (alerts.current, house.sent[1:]) == ([], ["**Resolved:** There is credit again."])


@pytest.mark.parametrize("error", [SendFailed("away"), SendRefused("blocked")])
async def test_a_notice_moves_to_the_other_account_and_is_not_also_sent_by_the_first(
    house, autojump_clock, error
):
    house.first.send_error = error
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(30)
        assert (house.first.attempts, len(house.second.sent)) == (1, 1)
        house.first.send_error = None
        await trio.sleep(HOUR)
        assert (len(house.sent), outbox.count_by_state(house.journal.db)) == (1, {})


async def test_a_slow_send_is_waited_for(house, autojump_clock):
    house.first.send_seconds = 100
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(HOUR)
        assert (len(house.first.sent), house.second.attempts) == (1, 0)


async def test_an_alert_that_cannot_be_delivered_causes_no_other_and_arrives_in_the_end(
    house, autojump_clock
):
    house.first.send_error, house.second.send_error = SendRefused("blocked"), SendFailed("away")
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(2 * HOUR)
        assert (alerts.current, alerts.is_owner_told) == ([("models", NO_CREDIT)], False)
        assert house.first.attempts < 50
    house.second.send_error = None
    async with house.running():
        await trio.sleep(HOUR)
        assert len(house.sent) == 1


async def test_a_long_failure_to_connect_is_told_without_the_token_and_a_short_one_is_not(
    house, autojump_clock
):
    async with house.running():
        house.first.connect_error = OSError("no route to /bot1:the-first-secret/getMe")
        await trio.sleep(280)
        assert house.sent == []
        await trio.sleep(60)
        (text,) = house.second.sent
        assert ("`telegram/first` cannot connect" in text, "secret" in text) == (True, False)
        house.first.connect_error = None
        await trio.sleep(40)
        assert sum("works again" in text for text in house.sent) == 1


async def test_an_outage_of_the_whole_network_needs_nobody_once_it_is_over(house, autojump_clock):
    async with house.running() as alerts:
        house.first.connect_error = house.second.connect_error = OSError("no route")
        await trio.sleep(HOUR)
        assert len(alerts.current) == 2
        house.first.connect_error = house.second.connect_error = None
        await trio.sleep(HOUR)
        assert (alerts.current, house.sent) == ([], [])


async def test_a_long_failure_to_send_is_told_once_across_a_restart(house, autojump_clock):
    house.first.send_error = SendFailed("a bad gateway")
    async with house.running():
        await house.core.queue.transact(lambda tx: tx.say(Address("telegram", "first", "1001"), "a reply"))
        await trio.sleep(330)
        assert ["`telegram/first` cannot send" in text for text in house.sent] == [True]
    async with house.running():
        await trio.sleep(HOUR)
        house.first.send_error = None
        await trio.sleep(60)
        assert sorted(house.sent)[1:] == [
            "**Resolved:** The account `telegram/first` works again.",
            "a reply",
        ]


async def test_more_parked_work_is_told_at_once_for_a_new_reason_and_otherwise_hourly(house, autojump_clock):
    async with house.running():
        for number in range(20):
            await house.park(f"work{number}", "the model refused it: private words")
        assert ["1 message is parked because the model refused it." in text for text in house.sent] == [True]
        await house.park("another", "the queue was full")
        assert "21 messages are parked" in house.sent[1]
        await house.park("a later one", "the queue was full")
        assert len(house.sent) == 2
        await trio.sleep(2 * HOUR)
        assert ["22 messages" in text for text in house.sent[2:]] == [True]
    async with house.running():
        await trio.sleep(2 * HOUR)
        await house.core.queue.transact(lambda tx: tx.drop(None))
        await trio.sleep(30)
        assert house.sent[3:] == ["**Resolved:** Nothing is parked any more."]
    assert "private" not in "".join(house.sent)


async def test_an_alert_goes_out_once_while_the_journal_takes_no_writes(house, autojump_clock):
    async with house.running() as alerts:
        house.journal.failure = StorageError("the disk is full")
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(HOUR)
        assert len(house.sent) == 1
        house.journal.failure = None
        await trio.sleep(60)
    async with house.running():
        await trio.sleep(HOUR)
        assert len(house.sent) == 1


async def test_a_parked_task_is_an_alert_until_it_is_started_again(house, autojump_clock):
    async def refuse():
        raise UserError("Its folder is missing.")

    async with house.running() as alerts:
        REPORTS_TO.set(alerts)
        await supervise("Housekeeping", refuse)
        await trio.sleep(30)
        await supervise("Housekeeping", trio.lowlevel.checkpoint)
        await trio.sleep(30)
    assert "Housekeeping has stopped. Its folder is missing." in house.sent[0]
    assert house.sent[1:] == ["**Resolved:** Housekeeping is running again."]


@pytest.mark.limit("Alerts: In one chat message")
async def test_many_alerts_are_counted(house, autojump_clock):
    async with house.running() as alerts:
        alerts.report("many", [Alert(str(n), f"Fault {n}.", "Mend it.", f"Over {n}.") for n in range(12)])
        await trio.sleep(30)
        alerts.report("many", [])
        await trio.sleep(30)
    raised, ended = house.sent
    assert raised.count("Needs attention") == 8 and "And 4 more" in raised
    assert ended.count("Resolved") == 10 and "And 2 more" in ended


@pytest.mark.limit("Alerts: Tries of a chat that takes no alert")
async def test_a_chat_that_takes_no_alert_is_tried_seldom(house, autojump_clock):
    house.first.send_error = house.second.send_error = SendRefused("blocked")
    async with house.running() as alerts:
        alerts.report("models", [NO_CREDIT])
        await trio.sleep(800)
        assert house.first.attempts == 30
        await trio.sleep(HOUR)
        assert house.first.attempts == 36


def test_an_alert_has_no_markup_but_its_code_and_no_backslash_in_a_link():
    alert = Alert("key", "*No* answer from\nhttp://my_server/v1?a=1&b=2", "Run `ls *_a`, [not](this).", "")
    assert alerts_as_text([alert]).splitlines() == [
        r"**Needs attention:** \*No\* answer from http://my_server/v1?a=1&b=2",
        r"What to do: Run `ls *_a`, \[not\](this).",
    ]

import itertools
import json
from types import SimpleNamespace

import pytest
import trio

from clawtrio.app import Core
from clawtrio.errors import UserError
from clawtrio.journal import outbox
from clawtrio.journal.records import Delivery
from clawtrio.messages import Address, Outbound
from clawtrio.ports import SendFailed
from clawtrio.runtime.snapshot import Snapshot


class ConflictedTelegram:
    """In place of the HTTP client, as the mock clock would jump past a socket."""

    def __init__(self):
        self.conflicts = []
        self.polls = self.most_polls = 0

    async def request(self, method, url, *, body, **options):
        answer = {"ok": True, "result": {"id": 1, "first_name": "Bot"} if url.endswith("getMe") else True}
        if url.endswith("getUpdates"):
            self.polls += 1
            self.most_polls = max(self.most_polls, self.polls)
            try:
                await trio.sleep(json.loads(body)["timeout"] or 0.1)
            finally:
                self.polls -= 1
            answer = {"ok": True, "result": []}
            if len(self.conflicts) < 12:
                self.conflicts.append(trio.current_time())
                answer = {"ok": False, "error_code": 409, "description": "Conflict"}
        return SimpleNamespace(status=200, headers={}, body=json.dumps(answer).encode())


def snapshot(configured, http, **keys):
    return Snapshot(configured(channels={"telegram": {"botToken": "1:secret", **keys}}), http)


async def test_twelve_conflicts_show_in_status_and_pass_with_one_poll_at_a_time(
    configured, journal, nursery, autojump_clock, monkeypatch
):
    async def with_no_thread(function, *arguments, **options):
        return function(*arguments)

    # The mock clock would jump past a thread.
    monkeypatch.setattr(trio.to_thread, "run_sync", with_no_thread)
    telegram = ConflictedTelegram()
    core = Core(snapshot(configured, telegram), journal, telegram, None)
    accounts = core.accounts

    async def restart(**keys):
        core.snapshots.current = snapshot(configured, telegram, **keys)
        await accounts.reconcile(nursery)

    await restart()
    await trio.sleep(22)
    (status,) = accounts.statuses()
    assert status.health.state == "retrying"
    assert "another program polls" in status.health.last_error
    pauses = [later - earlier - 0.1 for earlier, later in itertools.pairwise(telegram.conflicts)]
    assert pauses == pytest.approx([0.5, 1, 2, 4, 8], rel=0.201)

    await restart(linkPreview=False)
    await trio.sleep(100)
    assert (len(telegram.conflicts), accounts.statuses()[0].health.state) == (12, "running")
    await restart(linkPreview=True)
    await trio.sleep(100)
    assert (telegram.polls, telegram.most_polls) == (1, 1)


class LoggedOut:
    def __init__(self):
        self.logged_in = trio.Event()
        self.attempts = []

    async def run(self, inbox):
        if not self.logged_in.is_set():
            raise UserError("Log in first.")
        inbox.connected()
        await trio.sleep_forever()

    async def wait_for_fix(self):
        await self.logged_in.wait()

    async def send(self, message):
        self.attempts.append(trio.current_time())
        if not self.logged_in.is_set():
            raise SendFailed("not logged in")
        return "1"


async def test_a_parked_account_rests_until_it_is_mended(
    configured, journal, nursery, autojump_clock, monkeypatch
):
    channel = LoggedOut()
    monkeypatch.setattr("clawtrio.runtime.inbound.accounts.open_channel", lambda *arguments: channel)
    outbox.add(journal.db, [Delivery(Outbound(Address("telegram", "default", "1"), "key", "owed"))], 0)
    accounts = Core(snapshot(configured, None), journal, None, None).accounts
    await accounts.reconcile(nursery)
    await trio.sleep(600)
    assert accounts.statuses()[0].health.state == "parked"
    channel.logged_in.set()
    await trio.sleep(1)
    assert accounts.statuses()[0].health.state == "running"
    assert [at for at in channel.attempts if at] == [600]

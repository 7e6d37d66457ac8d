import base64
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from types import SimpleNamespace

import pytest
import trio

from clawtrio.channels.whatsapp.child.store import Store
from clawtrio.channels.whatsapp.endings import ConnectionLost
from clawtrio.messages import Address, Outbound
from clawtrio.ports import SendRefused
from tests.channels.limits_kit import MB, file_of
from tests.channels.whatsapp_kit import (  # noqa: F401
    ANN,
    open_whatsapp_fixture,
    phone_fixture,
    received,
    running,
    whatsapp_fixture,
    with_context,
)
from tests.fakes.whatsapp import Message, proto
from tests.support.gateway import wait_until
from tests.support.waiting import eventually


def to_ann(text="", **fields):
    return Outbound(Address("whatsapp", "default", ANN), os.urandom(16).hex(), text, **fields)


@pytest.mark.limit("WhatsApp: A file coming in")
def test_the_time_of_a_download(whatsapp, phone, tmp_path, monkeypatch):
    download = import_module("clawtrio.channels.whatsapp.child.download")  # It needs neonize.
    assert download.ROOT == "https://mmg.whatsapp.net"
    waits, target = [], tmp_path / "saved"
    monkeypatch.setattr(download, "ROOT", whatsapp.url)
    monkeypatch.setattr(download, "time", SimpleNamespace(monotonic=lambda: sum(waits), sleep=waits.append))

    def fetch(size, seconds):
        def slowly(request, body):
            waits.append(seconds)
            request.reply(200, body)

        phone.dm(ANN, content := {"documentMessage": phone.attach(bytes(size))})
        phone.odd_downloads.append(slowly)
        download.download(base64.b64encode(Message(**content).SerializeToString()), target, 50 * MB, None)

    fetch(50 * MB, 200)
    assert target.stat().st_size == 50 * MB
    with pytest.raises(download.Interrupted, match="took too long"):
        fetch(1, 201)
    assert not target.exists()


@pytest.mark.limit("WhatsApp: A file going out")
async def test_files_go_one_at_a_time_up_to_their_size(open_whatsapp, phone, inbox, tmp_path):
    go_on = threading.Event()
    phone.before["Upload"].append(lambda: go_on.wait(60) and None)
    async with running(open_whatsapp(), inbox) as channel:
        async with trio.open_nursery() as nursery:
            for size in (1, 2):
                nursery.start_soon(channel.send, to_ann(file=file_of(tmp_path, size)))
            await eventually(lambda: "Upload" in phone.calls)
            await channel.send(to_ann("Text does not wait."))
            uploads = phone.calls.count("Upload")
            go_on.set()
        await channel.send(to_ann(file=file_of(tmp_path, 100 * MB)))
        with pytest.raises(SendRefused, match="100 MB"):
            await channel.send(to_ann(file=file_of(tmp_path, 100 * MB + 1)))

    assert uploads == 1
    assert sorted(len(content) for content, _ in phone.media.values()) == [1, 2, 100 * MB]


@pytest.mark.limit("WhatsApp: Messages waiting in the child")
def test_a_full_store_holds_its_caller_until_there_is_room(tmp_path):
    Store(path := str(tmp_path / "events.db"))
    with closing(sqlite3.connect(path)) as db, db:  # One by one, each would be synced.
        db.executemany("INSERT INTO events (event) VALUES (?)", [(bytes(300),)] * 9998)
    store = Store(path)

    with ThreadPoolExecutor(1) as receiver:
        try:
            receiver.submit(store.keep, b"next to last").result(60)
            last = receiver.submit(store.keep, b"last")
            wait_until(lambda: len(store.oldest(20_000)) == 10_000)
            with pytest.raises(TimeoutError):
                last.result(0.1)
            store.release(store.oldest(1)[0][0])
            last.result(60)
            assert store.oldest(20_000)[-1][1] == b"last"
        finally:
            store.release(2**63 - 1)


@pytest.mark.limit("WhatsApp: Text of one message")
async def test_a_longer_text_is_cut(open_whatsapp, phone, inbox):
    longest = "é" * 65_535 + "."
    async with running(open_whatsapp(), inbox):
        for content in (longest, longest + "!", with_context(longest + "!"), longest * 10):
            assert (await received(inbox, phone.dm(ANN, content))).text == longest


@pytest.mark.limit("WhatsApp: A dead link")
async def test_one_missed_ping_and_a_minute_offline_are_borne(
    open_whatsapp, whatsapp, phone, inbox, tmp_path
):
    # The child's clock is this file's size, which changes in one step.
    (clock := tmp_path / "clock").touch()
    whatsapp.prepare_child(
        "import time, types, clawtrio.channels.whatsapp.child.session as session",
        f"now = lambda: os.stat({str(clock)!r}).st_size",
        "session.time = types.SimpleNamespace(monotonic=now, sleep=time.sleep)",
    )
    with pytest.RaisesGroup(pytest.RaisesExc(ConnectionLost, match="no connection to WhatsApp for 60 s")):
        async with running(open_whatsapp(), inbox):
            phone.emit(proto().KeepAliveTimeout(ErrorCount=1))
            phone.is_online = False
            os.truncate(clock, 60)
            checks = phone.calls.count("IsConnected")
            await eventually(lambda: phone.calls.count("IsConnected") >= checks + 2)
            os.truncate(clock, 61)
            await trio.sleep(60)
    assert clock.stat().st_size == 61

"""The durable floor: a bare Trio loop that polls, asks the model and sends the answer, and loses nothing.

A message costs it four commits and a synced transcript. It has no routing, access rules or formatting.
Like the gateway, it runs four turns at once, gives each request a time limit, and leaves the disk to
threads, whose work it gathers in the same way. It never reads back what it wrote.
"""

import os
import signal
import sqlite3
from functools import partial
from pathlib import Path

import orjson
import trio
from bare_calls import TOKENS, ask_model, call

from clawtrio.batching import queued_write, shared_read
from clawtrio.files import sync_directory

FOLDER = Path()
slots = trio.CapacityLimiter(4)
uncommitted = []
db = sqlite3.connect("floor.db", isolation_level=None, check_same_thread=False)
db.executescript("""
    PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS inbox (id INTEGER PRIMARY KEY, message, pinned);
    CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY, text);
    CREATE TABLE IF NOT EXISTS cursors (token PRIMARY KEY, offset) WITHOUT ROWID;
""")


def transact():
    with db:
        db.execute("BEGIN IMMEDIATE")
        for _ in range(len(uncommitted)):
            for query, *values in uncommitted.pop(0):
                db.execute(query, values)


async def commit(*statements):
    uncommitted.append(statements)
    await shared_read(transact)  # One call for all who wait.


def append_to_transcript(chat, *texts):
    with open(f"{chat}.jsonl", "ab", buffering=0) as file:  # noqa: PTH123 (a Path costs more)
        is_new = not file.tell()
        file.write(b"".join(orjson.dumps(text) + b"\n" for text in texts))
        os.fsync(file.fileno())
    if is_new:
        sync_directory(FOLDER)


async def answer(token, number, message):
    chat = message["chat"]["id"]
    async with slots:
        await commit(("UPDATE inbox SET pinned = 1 WHERE id = ?", number))
        with trio.fail_after(60):
            text = await ask_model(message)
        await queued_write(FOLDER, partial(append_to_transcript, chat, message["text"], text))
    await commit(
        ("INSERT INTO outbox VALUES (?, ?)", number, text), ("DELETE FROM inbox WHERE id = ?", number)
    )
    with trio.fail_after(60):
        await call(token, "sendMessage", {"chat_id": chat, "text": text})
    await commit(("DELETE FROM outbox WHERE id = ?", number))


async def poll(token, nursery):
    offset = 0
    while True:
        with trio.fail_after(60):
            updates = await call(token, "getUpdates", {"offset": offset, "timeout": 30})
        if messages := {update["update_id"]: update["message"] for update in updates}:
            offset = max(messages) + 1
            await commit(
                *(("INSERT INTO inbox VALUES (?, ?, 0)", n, orjson.dumps(m)) for n, m in messages.items()),
                ("REPLACE INTO cursors VALUES (?, ?)", token, offset),
            )
        for number, message in messages.items():
            nursery.start_soon(answer, token, number, message)
        if len(messages) > 1:
            await trio.sleep(0.03)


async def main():
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            for token in TOKENS:
                nursery.start_soon(poll, token, nursery)
            await anext(signals)
            nursery.cancel_scope.cancel()


trio.run(main)
db.close()

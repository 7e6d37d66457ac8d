"""The floor: a bare Trio loop that polls, commits a message durably, asks the model and sends the answer.

It has no routing, access rules, transcripts, retries or formatting, and it blocks on the commit.
"""

import sqlite3

import orjson
import trio
from bare_calls import TOKENS, ask_model, call

db = sqlite3.connect("floor.db", isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE inbox (message)")


async def answer(token, message):
    db.execute("INSERT INTO inbox VALUES (?)", [orjson.dumps(message)])
    await call(token, "sendMessage", {"chat_id": message["chat"]["id"], "text": await ask_model(message)})


async def poll(token, nursery):
    offset = 0
    while True:
        for update in await call(token, "getUpdates", {"offset": offset, "timeout": 30}):
            offset = update["update_id"] + 1
            nursery.start_soon(answer, token, update["message"])


async def main():
    async with trio.open_nursery() as nursery:
        for token in TOKENS:
            nursery.start_soon(poll, token, nursery)


trio.run(main)

"""The child's own database, as a released version left it."""

import sqlite3
from contextlib import closing

from clawtrio.channels.whatsapp.child.store import Store


def test_a_send_recorded_under_its_plain_key_is_still_recognised(tmp_path):
    path = str(tmp_path / "events.db")
    Store(path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO sent (key, message_id) VALUES ('plain-key', 'ID1')")

    for _ in range(2):
        store = Store(path)
        assert (store.sent_as("plain-key"), store.is_ours("ID1")) == ("ID1", True)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT typeof(key) FROM sent").fetchall() == [("blob",)]

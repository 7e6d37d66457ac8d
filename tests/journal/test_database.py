import threading
from contextlib import closing

import pytest
import trio
import trio.testing

from clawtrio.errors import CannotStart
from clawtrio.journal import marks, schema
from clawtrio.journal.database import Journal, StorageError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "journal.sqlite3"


@pytest.fixture
async def journal(path):
    async with Journal(path) as opened:
        yield opened


def stored(path):
    with closing(schema.open_for_reading(path)) as db:
        return sorted(name for (name,) in db.execute("SELECT name FROM marks"))


async def at_once(journal, *calls):
    """Start `calls` while the journal's thread is busy, so that they make one batch."""
    busy, go_on = threading.Event(), threading.Event()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(journal.run, lambda db: (busy.set(), go_on.wait(30)))
        await trio.to_thread.run_sync(busy.wait)
        for call in calls:
            nursery.start_soon(*call)
        await trio.testing.wait_all_tasks_blocked()
        go_on.set()


async def test_a_posted_step_is_stored_with_the_next_step_or_at_the_end(path):
    async with Journal(path) as journal:
        journal.post(lambda db: marks.put(db, "first", ""))
        await journal.run(marks.get, "anything")
        assert stored(path) == ["first"]
        journal.post(lambda db: marks.put(db, "last", ""))
    assert stored(path) == ["first", "last"]


async def test_a_posted_step_that_fails_is_logged_and_spoils_no_other(journal, path, caplog):
    journal.post(lambda db: 1 / 0)
    await journal.commit(marks.put, "kept", "")
    assert stored(path) == ["kept"]
    assert "not stored in the journal: division by zero" in caplog.text


async def test_concurrent_commits_share_one_synced_transaction(journal, path):
    statements = []
    await journal.run(lambda db: db.set_trace_callback(statements.append))
    statements.clear()
    await at_once(journal, *[(journal.commit, marks.put, f"m{number}", "") for number in range(50)])
    control = [statement for statement in statements if not statement.startswith("INSERT")]
    assert control == ["BEGIN IMMEDIATE", "COMMIT", "PRAGMA synchronous = FULL", "BEGIN IMMEDIATE", "COMMIT"]
    assert len(stored(path)) == 50


async def test_a_failing_step_leaves_nothing_and_spares_its_batch(journal, path):
    def half_done(db):
        marks.put(db, "half", "")
        raise KeyError

    async def fail():
        with pytest.raises(KeyError):
            await journal.commit(half_done)

    await at_once(
        journal, (journal.commit, marks.put, "a", ""), (fail,), (journal.commit, marks.put, "b", "")
    )
    assert stored(path) == ["a", "b"]


async def test_a_full_disk_is_an_error_and_passes(journal, path):
    await journal.run(lambda db: db.execute("PRAGMA max_page_count = 100").fetchall())
    with pytest.raises(StorageError, match="full"):
        await journal.commit(marks.put, "large", "x" * 500_000)
    await journal.commit(marks.put, "small", "")
    assert stored(path) == ["small"]


async def test_a_cancelled_caller_still_learns_what_it_stored(journal):
    await journal.commit(marks.put, "a", "kept")
    found = None
    with trio.CancelScope() as scope:
        scope.cancel()
        found = await journal.commit(marks.get, "a")
    assert found == "kept"


async def test_a_stalled_disk_is_reported_and_its_step_still_ends(mock_clock, path, caplog):
    go_on, results = threading.Event(), []

    async def slow_commit():
        results.append(await journal.commit(lambda db: go_on.wait(30)))

    async with Journal(path) as journal, trio.open_nursery() as nursery:
        nursery.start_soon(slow_commit)
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(61)
        await trio.testing.wait_all_tasks_blocked()
        go_on.set()
    assert results == [True]
    assert "has not answered for a minute" in caplog.text
    with pytest.raises(StorageError, match="closed"):
        await journal.run(marks.get, "a")


async def test_only_the_owner_can_read_the_files(journal, path):
    await journal.commit(marks.put, "a", "")
    assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def test_an_older_journal_is_migrated_all_or_nothing_and_a_newer_one_is_refused(path, monkeypatch):
    with closing(schema.open_for_writing(path)) as db:
        marks.put(db, "a", "")
    released, step = schema.MIGRATIONS, "INSERT INTO marks VALUES ('migrated', '');"
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", (*released, f"{step} nonsense;"))
        with pytest.raises(CannotStart):
            schema.open_for_writing(path)
        assert stored(path) == ["a"]
        later.setattr(schema, "MIGRATIONS", (*released, step))
        for _ in range(2):
            schema.open_for_writing(path).close()
        assert stored(path) == ["a", "migrated"]
    for open_it in (schema.open_for_writing, schema.open_for_reading):
        with pytest.raises(CannotStart, match="newer clawtrio"):
            open_it(path)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "journal.sqlite3").write_text("not a database " * 100)
    with pytest.raises(CannotStart, match="journal rebuild"):
        schema.open_for_writing(path)
    assert path.read_text() == "not a database " * 100

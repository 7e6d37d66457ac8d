"""A power cut takes nothing from a transcript that a commit has followed."""

import errno
import os
import random
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
import trio

from clawtrio.errors import UserError
from clawtrio.journal import marks, unsynced
from clawtrio.journal.database import Journal, StorageError
from clawtrio.journal.rebuild import rebuild
from clawtrio.journal.schema import journal_path
from clawtrio.journal.transcript_log import TranscriptLog
from clawtrio.sessions.transcript import Transcripts
from tests.agent.scripted import user

NAME = "agents/main/sessions/one.jsonl"


async def talk(state, *texts):
    """Ends as a killed gateway does, with the copies still in the journal. Returns the file's bytes."""
    async with Journal(journal_path(state)) as journal:
        transcript = await Transcripts(TranscriptLog(journal).add).open(state / NAME, "one", "/")
        for text in texts:
            await transcript.append(user(text))
        await journal.commit(marks.put, "answered", "")
    return (state / NAME).read_bytes()


async def start(state):
    """Returns the copies that are left."""
    async with Journal(journal_path(state)) as journal:
        await TranscriptLog(journal).recover()
        return await journal.run(unsynced.everything)


@pytest.mark.parametrize("seed", range(12))
async def test_whatever_part_of_the_lines_reached_the_disk_the_rest_is_written(tmp_path, seed):
    chance = random.Random(seed)
    synced = await talk(tmp_path, "earlier") if seed % 2 else b""
    await start(tmp_path)
    whole = await talk(tmp_path, *("é" * chance.randrange(1, 900) for _ in range(4)))
    left = bytearray(whole[: chance.randrange(len(synced), len(whole) + 1)])
    hole = chance.randrange(len(synced), len(left) + 1)
    left[hole : hole + 512] = bytes(len(left[hole : hole + 512]))
    (tmp_path / NAME).write_bytes(left)

    assert await start(tmp_path) == []
    assert [(file.name, file.read_bytes()) for file in (tmp_path / NAME).parent.iterdir()] == [
        ("one.jsonl", whole)
    ]


async def test_a_new_file_whose_name_was_lost_comes_back_and_is_private(tmp_path):
    whole = await talk(tmp_path, "a", "b")
    (tmp_path / NAME).unlink()
    await start(tmp_path)
    assert ((tmp_path / NAME).read_bytes(), (tmp_path / NAME).stat().st_mode & 0o777) == (whole, 0o600)


async def test_an_older_file_that_was_deleted_since_stays_deleted(tmp_path):
    await talk(tmp_path, "a")
    await start(tmp_path)
    await talk(tmp_path, "b")
    (tmp_path / NAME).unlink()
    assert await start(tmp_path) == []
    assert list((tmp_path / NAME).parent.iterdir()) == []


async def test_what_another_program_wrote_after_the_cut_is_not_overwritten(tmp_path):
    before = await talk(tmp_path, "a")
    await start(tmp_path)
    ours = (await talk(tmp_path, "ours")).removeprefix(before)
    (tmp_path / NAME).write_bytes(theirs := before + b'{"type":"custom","id":"theirs"}\n')
    await start(tmp_path)
    assert ((tmp_path / NAME).read_bytes(), (tmp_path / f"{NAME}.torn").read_bytes()) == (theirs, ours)


async def test_a_copy_of_the_state_mends_its_own_files_only(tmp_path):
    whole = await talk(old := tmp_path / "old", "a")
    (old / NAME).write_bytes(b"")
    await start(new := shutil.copytree(old, tmp_path / "new"))
    assert ((old / NAME).read_bytes(), (new / NAME).read_bytes()) == (b"", whole)


async def test_a_file_that_cannot_be_mended_stops_the_start_and_its_copy_is_kept(tmp_path):
    whole = await talk(tmp_path, "a")
    (tmp_path / NAME).unlink()
    (tmp_path / NAME).mkdir()
    with pytest.raises(UserError, match=r"Cannot complete .*one\.jsonl"):
        await start(tmp_path)
    (tmp_path / NAME).rmdir()
    await start(tmp_path)
    assert (tmp_path / NAME).read_bytes() == whole


async def test_a_copy_stays_until_its_file_has_been_synced(tmp_path, monkeypatch):
    await talk(tmp_path, "a")
    async with Journal(journal_path(tmp_path)) as journal:
        with monkeypatch.context() as failing:
            failing.setattr(os, "fsync", fails_with_eio)
            with pytest.raises(StorageError, match=r"one\.jsonl cannot be synced"):
                await TranscriptLog(journal).flush()
        assert len(await journal.run(unsynced.everything)) == 1


async def test_lines_that_the_journal_cannot_take_are_synced_before_its_next_commit(tmp_path, monkeypatch):
    def is_full(db, row):
        raise sqlite3.OperationalError("database or disk is full")

    order = []
    async with Journal(journal_path(tmp_path)) as journal:
        transcript = await Transcripts(TranscriptLog(journal).add).open(tmp_path / "one.jsonl", "one", "/")
        monkeypatch.setattr(unsynced, "add", is_full)
        monkeypatch.setattr(os, "fsync", lambda descriptor: order.append(os.fstat(descriptor).st_ino))
        await transcript.append(user("a"))
        await journal.commit(lambda db: order.append("commit"))
    assert order == [transcript.path.stat().st_ino, tmp_path.stat().st_ino, "commit"]


@pytest.fixture
def synced(monkeypatch):
    """The inodes of the files and folders that Python syncs. SQLite's own syncs are not among them."""
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    return inodes


def fails_with_eio(descriptor):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


async def test_a_start_syncs_the_lines_that_a_kill_left_with_no_copy(tmp_path, synced):
    transcripts = Transcripts(lambda *never_copied: None)
    for name in NAME, "agents/main/sessions/old.jsonl":
        await (await transcripts.open(tmp_path / name, "one", "/")).append(user("a"))
    os.utime(old := tmp_path / name, (0, 0))
    synced.clear()
    await start(tmp_path)
    assert {(tmp_path / NAME).stat().st_ino, old.parent.stat().st_ino} <= set(synced)
    assert old.stat().st_ino not in synced


async def test_nothing_is_promised_while_lines_can_be_neither_copied_nor_synced(tmp_path, monkeypatch):
    is_broken, add, fsync = True, unsynced.add, os.fsync

    def add_unless_broken(db, row):
        if is_broken:
            raise sqlite3.OperationalError("disk I/O error")
        add(db, row)

    async with Journal(journal_path(tmp_path)) as journal:
        transcript = await Transcripts(TranscriptLog(journal).add).open(tmp_path / NAME, "one", "/")
        (tmp_path / NAME).parent.mkdir(parents=True)
        monkeypatch.setattr(unsynced, "add", add_unless_broken)
        monkeypatch.setattr(os, "fsync", fails_with_eio)
        await transcript.append(user("a"))
        with pytest.raises(StorageError):
            await journal.commit(marks.put, "a tool starts", "")
        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(StorageError):
            await journal.sync()
        is_broken = False
        await journal.commit(marks.put, "a tool starts", "")
        await journal.commit(marks.put, "another starts", "")
        assert [row.lines for row in await journal.run(unsynced.everything)] == [transcript.path.read_bytes()]


async def test_a_journal_that_cannot_be_synced_fails_as_a_commit_does(tmp_path, monkeypatch):
    async with Journal(journal_path(tmp_path)) as journal:
        monkeypatch.setattr(os, "fsync", fails_with_eio)
        with pytest.raises(StorageError, match="Check the disk"):
            await journal.sync()


async def test_no_power_cut_brings_back_a_copy_once_a_transcript_may_be_cut(tmp_path, synced):
    await talk(tmp_path, "a")
    async with Journal(journal_path(tmp_path)) as journal:
        await (log := TranscriptLog(journal)).recover()
        synced.clear()
        await log.flush()
        assert synced == [(tmp_path / "journal.sqlite3-wal").stat().st_ino]


async def test_a_shutdown_does_not_wait_for_a_sync_that_hangs(tmp_path, monkeypatch):
    await talk(tmp_path, "a")
    hangs, wakes, has_woken = threading.Event(), threading.Event(), []

    def hang(descriptor):
        hangs.set()
        has_woken.append(wakes.wait(30))

    async with Journal(journal_path(tmp_path)) as journal:
        monkeypatch.setattr(os, "fsync", hang)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(TranscriptLog(journal).flush)
            await trio.to_thread.run_sync(hangs.wait)
            nursery.cancel_scope.cancel()
        assert not has_woken
        wakes.set()
        assert len(await journal.run(unsynced.everything)) == 1


async def test_forged_and_damaged_copies_write_nothing(tmp_path):
    (state := tmp_path / "state").mkdir()
    outside = ["../out.jsonl", "agents/../../out.jsonl", str(tmp_path / "out.jsonl"), "people.json"]
    rows = [(file, 0, b"{}\n") for file in (*outside, "a.jsonl\0.jsonl", b"a.jsonl")]
    rows += [("a.jsonl", -1, b"{}\n"), ("a.jsonl", "first", b"{}\n"), ("a.jsonl", 0, 7)]
    async with Journal(journal_path(state)) as journal:
        await journal.commit(lambda db: db.executemany("INSERT INTO unsynced VALUES (NULL, ?, ?, ?)", rows))
    whole = await talk(state, "a")
    (state / NAME).write_bytes(b"")
    await start(state)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json*")} == {state / NAME: whole}


@pytest.mark.parametrize(("version", "reported"), [(2, []), (3, ["unsynced"])])
async def test_a_rebuild_says_that_copies_are_lost_if_the_journal_had_any(tmp_path, version, reported):
    await talk(tmp_path, "a")
    with closing(sqlite3.connect(journal_path(tmp_path))) as db:
        db.executescript(f"DROP TABLE unsynced; PRAGMA user_version = {version}")
    assert rebuild(tmp_path, []).incomplete == reported


class ForgetfulDisk:
    """As on Linux, a sync that fails drops what it was to write, and the next one reports success."""

    def __init__(self, monkeypatch, path, code):
        self.stored, self.fails = b"", True
        self._path, self._code, self._dirty = path, code, []
        write, pwrite = os.write, os.pwrite

        def append(descriptor, data):
            return self._note(descriptor, os.fstat(descriptor).st_size, data) or write(descriptor, data)

        monkeypatch.setattr(os, "write", append)
        monkeypatch.setattr(
            os, "pwrite", lambda fd, data, at: self._note(fd, at, data) or pwrite(fd, data, at)
        )
        monkeypatch.setattr(os, "fsync", self._sync)

    def _is_ours(self, descriptor):
        return self._path.exists() and os.path.samestat(os.fstat(descriptor), self._path.stat())

    def _note(self, descriptor, start, data):
        if self._is_ours(descriptor):
            self._dirty.append((start, bytes(data)))

    def _sync(self, descriptor):
        if self._is_ours(descriptor):
            dirty, self._dirty, fails, self.fails = self._dirty, [], self.fails, False
            if fails:
                raise OSError(self._code, os.strerror(self._code))
            for start, data in dirty:
                self.stored = (
                    self.stored[:start].ljust(start, b"\0") + data + self.stored[start + len(data) :]
                )


async def test_lines_that_a_failed_sync_dropped_are_on_the_disk_before_their_copies_go(tmp_path, monkeypatch):
    disk = ForgetfulDisk(monkeypatch, tmp_path / NAME, errno.EIO)
    whole = await talk(tmp_path, "a", "b")
    async with Journal(journal_path(tmp_path)) as journal:
        with pytest.raises(StorageError):
            await TranscriptLog(journal).flush()
    assert (await start(tmp_path), disk.stored) == ([], whole)


async def test_a_flush_covers_lines_that_were_neither_copied_nor_synced(tmp_path, monkeypatch):
    disk, add = ForgetfulDisk(monkeypatch, tmp_path / NAME, errno.EIO), unsynced.add

    def add_once_the_disk_works(db, row):
        if disk.fails:
            raise sqlite3.OperationalError("disk I/O error")
        add(db, row)

    monkeypatch.setattr(unsynced, "add", add_once_the_disk_works)
    async with Journal(journal_path(tmp_path)) as journal:
        transcript = await Transcripts((log := TranscriptLog(journal)).add).open(tmp_path / NAME, "one", "/")
        await transcript.append(user("a"))
        await log.flush()
        assert (await journal.run(unsynced.everything), disk.stored) == ([], transcript.path.read_bytes())


async def test_a_long_write_whose_sync_failed_is_made_again(tmp_path, monkeypatch):
    disk = ForgetfulDisk(monkeypatch, tmp_path / NAME, errno.ENOSPC)
    whole = await talk(tmp_path, "long" * 10_000)
    assert (whole.count(b"\n"), disk.stored == whole) == (2, True)

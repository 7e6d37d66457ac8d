import threading

import pytest
import trio

from clawtrio.batching import queued_write, shared_read, when_idle


class SlowFile:
    def __init__(self):
        self.text = "old"
        self.reads = 0
        self.began = threading.Event()
        self.may_end = threading.Event()

    def read(self, prefix=""):
        self.reads += 1
        text = self.text
        self.began.set()
        assert self.may_end.wait(60)
        return prefix + text


async def ask(results, *request):
    results.append(await shared_read(*request))


async def test_equal_reads_are_made_once():
    file, results = SlowFile(), []
    file.may_end.set()
    async with trio.open_nursery() as nursery:
        for prefix in "aaab":
            nursery.start_soon(ask, results, file.read, prefix)
    assert sorted(results) == ["aold", "aold", "aold", "bold"]
    assert file.reads == 2


async def test_nobody_gets_a_read_that_began_before_they_asked():
    file, results = SlowFile(), []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, results, file.read)
        await trio.to_thread.run_sync(file.began.wait)
        file.text = "new"
        for _ in range(3):
            nursery.start_soon(ask, results, file.read)
            assert await shared_read(str.upper, "other reads go on") == "OTHER READS GO ON"
        assert file.reads == 1
        file.may_end.set()
    assert results == ["old", "new", "new", "new"]
    assert file.reads == 2


async def test_a_cancelled_reader_does_not_wait_for_the_disk():
    file = SlowFile()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(shared_read, file.read)
        await trio.to_thread.run_sync(file.began.wait)
        nursery.cancel_scope.cancel()
    file.may_end.set()
    assert await shared_read(file.read) == "old"


async def test_everyone_hears_of_a_failure(tmp_path):
    async def fail(read):
        with pytest.raises(FileNotFoundError):
            await shared_read(read)

    read = (tmp_path / "missing").read_text
    async with trio.open_nursery() as nursery:
        nursery.start_soon(fail, read)
        nursery.start_soon(fail, read)


async def test_a_loop_that_never_rests_still_hands_work_over():
    handed = threading.Event()
    when_idle(handed.set)
    for _ in range(100):
        await trio.lowlevel.checkpoint()
    assert handed.is_set()


async def test_a_folders_writes_are_each_made_and_fail_alone(tmp_path):
    threads = []

    def write():
        threads.append(threading.get_ident())

    async def fail():
        with pytest.raises(FileNotFoundError):
            await queued_write(tmp_path, (tmp_path / "missing").unlink)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(fail)
        for _ in range(3):
            nursery.start_soon(queued_write, tmp_path, write)
    assert threads == [threads[0]] * 3 and threads[0] != threading.get_ident()


async def test_a_folder_that_hangs_holds_up_no_other(tmp_path):
    file = SlowFile()
    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(queued_write, tmp_path / "slow", file.read)
            assert await queued_write(tmp_path, lambda: "written") == "written"
        await trio.to_thread.run_sync(file.began.wait)
        assert file.reads == 1
        file.may_end.set()
    assert file.reads == 2

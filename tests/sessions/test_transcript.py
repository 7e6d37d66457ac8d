import gc
import json
import os
import stat
import threading
import weakref

import pytest
import trio

from clawtrio.sessions import transcript as limits
from clawtrio.sessions.transcript import Transcripts, read_recent
from tests.agent.scripted import (
    ScriptedModel,
    assistant,
    call,
    new_transcripts,
    reopen,
    result,
    say,
    texts,
    user,
)

HEADER = {"type": "session", "version": 3, "id": "session-1", "timestamp": "", "cwd": "/"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session-1.jsonl"


def said(entry_id, parent, text, role="user", **more):
    message = {"role": role, "content": text, **more}
    return {"type": "message", "id": entry_id, "parentId": parent, "message": message}


def write(path, *lines):
    path.write_text("".join((x if isinstance(x, str) else json.dumps(x)) + "\n" for x in (HEADER, *lines)))


def chain(count, text="x"):
    return [said(str(n), str(n - 1) if n else None, f"{text}{n}") for n in range(count)]


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, at: sizes.append(size) or pread(fd, size, at))
    return sizes


async def test_what_is_appended_is_private_chained_and_there_after_a_restart(tmp_path):
    path = tmp_path / "agents/main/sessions/s.jsonl"
    messages = [user("Grüße\u2028你好\n"), assistant(call(n=1)), result("c1"), assistant("ok")]
    transcript = await reopen(path)
    assert not path.exists()

    await transcript.append(messages[0])
    await transcript.append(*messages[1:])

    assert transcript.messages == (await reopen(path)).messages == messages
    header, *lines = map(json.loads, path.read_bytes().splitlines())
    assert header | {"timestamp": ""} == HEADER | {"cwd": "/workspace"}
    assert [line["parentId"] for line in lines] == [None, *(line["id"] for line in lines[:-1])]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


@pytest.fixture
def synced(monkeypatch):
    kinds = []
    monkeypatch.setattr(os, "fsync", lambda fd: kinds.append("folder" if os.path.isdir(fd) else "file"))  # noqa: PTH112
    return kinds


async def test_a_short_write_is_logged_and_a_long_one_is_synced(path, synced):
    logged = []
    transcript = await Transcripts(lambda *row: logged.append(row)).open(path, "id", "/")
    await transcript.append(user("a"))
    await transcript.append(user("b"), user("c"))
    (_, first, created), (file, second, added) = logged
    assert (file, first, second, created + added) == (path, 0, len(created), path.read_bytes())
    assert synced == []

    await transcript.append(user("long" * 10_000))
    assert (len(logged), synced) == (2, ["file", "folder"])


async def test_an_answer_found_after_a_crash_is_synced_before_it_is_used(path, synced):
    await say(await reopen(path), "go", ScriptedModel("Done."), entry_id="0a0b0c0d")
    transcript = await reopen(path)
    done = await say(transcript, "go", ScriptedModel(), entry_id="0a0b0c0d", resumed=True)
    assert (done.text, synced) == ("Done.", ["file", "folder"])


async def test_a_slow_load_holds_up_no_other_session(tmp_path, path, monkeypatch):
    def slowly(file):
        reading.set()
        was_let_go.append(appended.wait(10))
        return read_chain(file)

    reading, appended, was_let_go = threading.Event(), threading.Event(), []
    transcript, read_chain = await reopen(path), limits.read_chain
    write(long := tmp_path / "long.jsonl", said("a", None, "x" * limits.MAX_SHORT_BYTES))
    monkeypatch.setattr(limits, "read_chain", slowly)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(reopen, long)
        await trio.to_thread.run_sync(reading.wait, 10)
        await transcript.append(user("a"))
        appended.set()
    assert was_let_go == [True]


async def test_the_conversation_is_the_parent_chain_through_lines_of_any_kind(path):
    write(
        path,
        said("a", None, "first"),
        said("b", "a", "abandoned"),
        {"type": "novelty", "id": "c", "parentId": "a", "message": 7},
        said("d", "c", "ls", role="bashExecution"),
        said("e", "d", [{"type": "video"}, {"type": "text", "text": "second"}], role="assistant", usage=None),
        {"type": "message", "message": {"role": "assistant", "content": "third", "stopReason": "injected"}},
    )
    transcript = await reopen(path)
    await transcript.append(user("fourth"))
    assert texts((await reopen(path)).messages) == ["first", "second", "third", "fourth"]


async def test_a_file_cut_at_any_byte_keeps_its_whole_lines_and_goes_on(path):
    await (await reopen(path)).append(user("ä"), user("b"))
    whole, aside = path.read_bytes(), path.with_name("session-1.jsonl.torn")
    for size in range(0, len(whole) + 1):
        path.write_bytes(whole[:size])
        aside.unlink(missing_ok=True)
        kept = whole[: size + 1] if whole[size : size + 1] == b"\n" else whole[:size]

        await (await reopen(path)).append(user("next"))

        assert texts(read_recent(path, 9)) == [*["ä", "b"][: max(0, kept.count(b"\n") - 1)], "next"]
        assert [json.loads(line)["type"] for line in path.read_bytes().splitlines()].count("session") == 1
        fragment = kept.rpartition(b"\n")[2]
        assert (aside.read_bytes() if aside.exists() else b"") == (fragment and fragment + b"\n")


@pytest.mark.parametrize("damage", [['{"type":"mess'], ["\0" * 99], ["[" * 99_999], ["[1]"], [""], []])
async def test_a_damaged_or_deleted_line_costs_only_itself(path, damage):
    lines = chain(5)
    write(path, *lines[:2], *damage, *lines[3:])
    assert texts((await reopen(path)).messages) == ["x0", "x1", "x3", "x4"]


async def test_a_file_saved_by_a_windows_editor_reads_the_same(path):
    write(path, *chain(3))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert texts((await reopen(path)).messages) == ["x0", "x1", "x2"]


async def test_half_an_emoji_neither_loses_a_message_nor_fails_a_write(path):
    write(path, said("a", None, "cut \ud83d"))
    transcript = await reopen(path)
    await transcript.append(user("again \ud83d"))
    assert texts(transcript.messages) == ["cut ?", "again ?"]


async def test_the_latest_summary_stands_for_what_came_before_its_first_kept_entry(path):
    transcript = await reopen(path)
    await transcript.append(user("a"), user("b"), user("c"))
    await transcript.append_compaction("older", transcript.entries[1].id, 9)
    await transcript.append(user("d"))
    await transcript.append_compaction("newer", transcript.entries[1].id, 9)
    await transcript.append(user("e"))

    summary, *rest = texts((await reopen(path)).messages)
    assert summary.endswith("\nnewer")
    assert rest == ["c", "d", "e"]
    assert texts(entry.message for entry in transcript.entries_since_compaction) == ["e"]
    assert texts(read_recent(path, 4)) == ["b", "c", "d", "e"]

    await transcript.append_compaction("all", None, 9)
    assert len(transcript.messages) == 1


@pytest.mark.limit("Agents: Read from a transcript file")
async def test_only_the_end_of_a_long_compacted_file_is_read(path, bytes_read):
    compaction = {
        "type": "compaction",
        "id": "c",
        "parentId": "4999",
        "summary": "s",
        "firstKeptEntryId": "4998",
    }
    write(path, *chain(5000, "x" * 1000), compaction)
    assert len((await reopen(path)).messages) == 3
    assert sum(bytes_read) < path.stat().st_size / 20


async def test_a_file_that_was_never_compacted_is_held_only_up_to_the_limit(path, bytes_read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 50_000)
    write(path, *chain(5000, "x" * 1000))
    transcript = await reopen(path)
    await transcript.append(*[user("y" * 1000)] * 9)
    assert 45_000 < transcript.size <= 50_000
    assert transcript.is_nearly_full
    assert texts(transcript.messages)[-10].endswith("4999")
    assert sum(bytes_read) < path.stat().st_size / 20


async def test_another_writer_and_a_deletion_are_noticed(path):
    ours = await reopen(path)
    await ours.append(user("a"))
    await (await reopen(path)).append(user("theirs"))
    await ours.append(user("b"))
    assert texts(ours.messages) == texts(read_recent(path, 9)) == ["a", "theirs", "b"]

    path.unlink()
    assert read_recent(path, 9) == []
    await ours.append(user("c"))
    assert texts(ours.messages) == ["c"]
    assert json.loads(path.read_bytes().splitlines()[0])["type"] == "session"


async def test_concurrent_and_cancelled_appends_all_land_in_one_chain(path):
    transcripts = new_transcripts()

    async def add(number):
        transcript = await transcripts.open(path, "s", "/")
        with trio.CancelScope() as scope:
            scope.cancel()
            await transcript.append(user(str(number)))

    async with trio.open_nursery() as nursery:
        for number in range(10):
            nursery.start_soon(add, number)
    assert sorted(texts(read_recent(path, 99))) == list("0123456789")


async def test_the_cache_frees_the_least_recent_and_reads_nothing_for_a_hot_one(tmp_path, bytes_read):
    transcripts, held = new_transcripts(max_bytes=25_000), []
    for name in "abcde":
        write(tmp_path / name, said("a", None, name * 10_000))
        held.append(weakref.ref(await transcripts.open(tmp_path / name, name, "/")))
    await trio.to_thread.run_sync(gc.collect)
    assert [ref() is not None for ref in held] == [False, False, False, True, True]

    bytes_read.clear()
    assert await transcripts.open(tmp_path / "d", "d", "/") is held[3]()
    assert not bytes_read


async def test_the_cache_frees_a_transcript_once_its_session_has_a_new_one(tmp_path):
    transcripts, held = new_transcripts(), []
    for name, key in (("ended", "first"), ("other", "second"), ("current", "first")):
        held.append(weakref.ref(await transcripts.open(tmp_path / name, name, "/", key)))
    await trio.to_thread.run_sync(gc.collect)
    assert [ref() is not None for ref in held] == [False, True, True]

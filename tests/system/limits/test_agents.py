"""How long a turn and its housekeeping go on, and how much of a conversation is held."""

import gc
import json
import re
import weakref

import pytest
import trio

from clawtrio.agent.compaction import compact
from clawtrio.agent.settings import ContextSettings
from clawtrio.agent.tokens import text_tokens
from clawtrio.ports import ModelError
from clawtrio.sessions.transcript import read_recent
from tests.agent.scripted import ScriptedModel, Tools, call, new_transcripts, reopen, say, texts, user

KIB, MIB, GIB = 2**10, 2**20, 2**30


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session-1.jsonl"


@pytest.fixture
async def talk(path):
    transcript = await reopen(path)
    await transcript.append(*[user("word " * 100)] * 20)
    return transcript


def after(clock, seconds, answer):
    async def step(request):
        clock.jump(seconds)
        await trio.lowlevel.checkpoint()
        return answer

    return step


@pytest.mark.limit("Agents: Tool steps in a turn")
@pytest.mark.parametrize(
    ("steps", "said"),
    [(49, "Done."), (50, "I stopped after 50 tool steps without finishing. Tell me if I should go on.")],
)
async def test_tool_steps(path, steps, said):
    model, tools = ScriptedModel(*(call(step=step) for step in range(steps)), "Done."), Tools()
    assert (await say(await reopen(path), "go", model, tools)).text == said
    assert len(tools.calls) == steps


@pytest.mark.limit("Agents: Saving notes")
@pytest.mark.parametrize(("seconds_a_call", "saved"), [(0, 4), (22.4, 4), (22.6, 3)])
async def test_a_model_that_never_stops_saving_notes(talk, mock_clock, seconds_a_call, saved):
    model = ScriptedModel(after(mock_clock, seconds_a_call, call(name="write", path="MEMORY.md")))
    tools = Tools(names=("write",))
    await compact(talk, model, ContextSettings(), tools=tools)
    assert (len(model.requests), len(tools.calls), talk.summary) == (4, saved, "They talked.")


@pytest.mark.limit("Agents: A summary")
async def test_a_slow_summary(talk, mock_clock):
    with pytest.raises(ModelError, match="within 180 seconds"):
        await compact(talk, ScriptedModel(summary=after(mock_clock, 180.1, "Late.")), ContextSettings())
    await compact(talk, ScriptedModel(summary=after(mock_clock, 179.9, "In time.")), ContextSettings())
    assert talk.summary == "In time."


@pytest.mark.limit("Agents: A summary")
@pytest.mark.parametrize(
    ("summary", "whole"),
    [("a" * 8000, True), ("a" * 8001, False), ("好" * 5000 + "a" * 100_000, False)],
    ids=["at the limit", "past it", "dense at its start"],
)
async def test_a_long_summary(talk, summary, whole):
    await compact(talk, ScriptedModel(summary=summary), ContextSettings())
    assert (talk.summary == summary) == whole
    assert 1900 < text_tokens(talk.summary) <= 2000


@pytest.mark.limit("Agents: A summary")
@pytest.mark.parametrize("count", [12, 13, 120])
async def test_a_summary_of_messages_that_each_fill_a_request(path, count):
    transcript, model = await reopen(path), ScriptedModel(window=8000)
    await transcript.append(*(user(f"part {n} " + "word " * 2400) for n in range(count)))
    await compact(transcript, model, ContextSettings())
    asked = "".join(texts(request.messages)[0] for request in model.summary_requests)
    assert re.findall(r"part (\d+)", asked) == [str(n) for n in range(count - 12, count)]
    assert (len(model.summary_requests), "were dropped" in asked) == (12, count > 12)


def line(number, size):
    """A message that takes `size` bytes of a transcript."""
    message = {"role": "user", "content": str(number)}
    record = {"type": "message", "id": str(number), "parentId": str(number - 1), "message": message}
    return (json.dumps(record).ljust(size - 1) + "\n").encode()


@pytest.mark.limit("Agents: One session in memory")
async def test_the_text_of_a_session(path):
    path.write_bytes(b"".join(line(number, KIB) for number in range(6 * KIB)))
    transcript = await reopen(path)
    assert (texts(transcript.messages)[0], transcript.size) == ("0", 6 * MIB)
    await transcript.append(user("more"))
    assert texts(transcript.messages) == [*map(str, range(1, 6 * KIB)), "more"]
    assert (await reopen(path)).messages == transcript.messages


@pytest.mark.limit("Agents: Idle sessions in memory")
@pytest.mark.parametrize(
    ("sizes", "kept"),
    [([KIB] * 64, 64), ([KIB] * 65, 64), ([MIB] * 4, 4), ([MIB] * 3 + [MIB + 1], 3), ([KIB, 5 * MIB], 1)],
)
async def test_idle_sessions(tmp_path, sizes, kept):
    transcripts, opened = new_transcripts(), []
    for number, size in enumerate(sizes):
        (path := tmp_path / str(number)).write_bytes(line(0, size))
        opened.append(weakref.ref(await transcripts.open(path, "id", "/")))
    # In a thread, since an idle worker may still refer to its last job.
    await trio.to_thread.run_sync(gc.collect)
    assert [each() is not None for each in opened] == [False] * (len(sizes) - kept) + [True] * kept


@pytest.mark.limit("Agents: Read from a transcript file")
@pytest.mark.parametrize(("distance", "read"), [(64 * MIB, ["1", "2"]), (64 * MIB + 1, ["2"])])
async def test_a_message_far_from_the_end_of_a_huge_transcript(path, distance, read):
    with path.open("wb") as sparse:
        for before_the_end, number in (distance, 1), (KIB + 1, 2):
            sparse.seek(4 * GIB - before_the_end)
            sparse.write(b"\n" + line(number, KIB))
    assert texts((await reopen(path)).messages) == texts(read_recent(path, 9)) == read

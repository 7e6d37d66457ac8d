import json
import os
import shutil
from pathlib import Path

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.agent.history import repair
from clawtrio.agent.settings import ContextSettings
from clawtrio.conversation import Thinking
from clawtrio.ports import ModelError
from clawtrio.sessions.transcript import read_recent
from tests.agent.scripted import (
    Recorder,
    ScriptedModel,
    Tools,
    assert_well_formed,
    assistant,
    call,
    reopen,
    result,
    say,
    texts,
    user,
)

STATE = Path(__file__).parents[1] / "data/clawdbot-state"
TURN = "0a0b0c0d"


async def test_a_plain_turn_costs_one_thread_hop_and_no_sync(path, monkeypatch):
    transcript, model = await reopen(path), ScriptedModel("one", "two")
    await say(transcript, "first", model)
    costs = []
    monkeypatch.setattr(os, "fsync", lambda fd: costs.append("sync"))
    for module, name in (trio.to_thread, "run_sync"), (trio.lowlevel, "start_thread_soon"):
        hop = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, hop=hop: costs.append("hop") or hop(*args))

    done = await say(transcript, "second", model)

    assert costs == ["hop"]
    assert done.text == "two"
    assert texts(model.requests[1].messages) == ["first", "one", "second"]
    assert texts(read_recent(path, 9)) == ["first", "one", "second", "two"]


async def test_a_call_is_on_disk_before_its_tool_runs(path):
    async def look(asked):
        return f"on disk: {any(asked in message.content for message in read_recent(path, 9))}"

    model = ScriptedModel(assistant("Looking.", call("a"), call("b"), tokens=5), assistant("Fine.", tokens=7))
    observer = Recorder()
    done = await say(await reopen(path), "go", model, Tools(look), observer)

    assert texts(model.requests[1].messages) == ["go", "Looking.", "on disk: True", "on disk: True"]
    assert observer.events == [
        "answered Looking.", "started a", "finished a", "started b", "finished b", "answered Fine.",
    ]  # fmt: skip
    assert (done.text, done.usage.input, done.usage.output, done.last.usage.input) == (
        "Looking.\n\nFine.",
        12,
        4,
        7,
    )


async def two_steps(request):
    """Calls two tools, one after the other, and answers; however often it is asked."""
    steps = sum(bool(getattr(message, "tool_calls", None)) for message in request.messages)
    return call(f"c{steps}") if steps < 2 else "All done."


async def test_a_turn_resumed_after_a_crash_at_any_line_repeats_nothing(path):
    steer = [("11111111", user("also this"))]
    await say(await reopen(path), "go", ScriptedModel(two_steps), Tools(), Recorder(steer), TURN)
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(len(lines) + 1):
        left = b"".join(lines[:count])
        path.write_bytes(left + b"".join(lines[count:])[:30])
        model, tools = ScriptedModel(two_steps), Tools()

        done = await say(await reopen(path), "go", model, tools, Recorder(steer), TURN, resumed=True)

        said = texts(read_recent(path, 99))
        assert done.text == "All done."
        assert (said.count("go"), said.count("also this"), said.count("All done.")) == (1, 1, 1)
        assert [ran.id for ran in tools.calls] == [c for c in ("c0", "c1") if f'"{c}"'.encode() not in left]
        interrupted = count > 0 and b'"toolCall"' in lines[count - 1]
        assert any("interrupted, may have taken effect" in text for text in said) == interrupted
        assert bool(model.requests) == (count < len(lines))


@pytest.mark.parametrize("resume", [True, False])
@pytest.mark.parametrize("stop_at", range(6))
async def test_a_turn_cancelled_at_any_step_keeps_the_question_and_can_be_followed(path, stop_at, resume):
    transcript, steps = await reopen(path), iter(range(1, 9))

    async def step(outcome):
        if next(steps) == stop_at:
            scope.cancel()
            await trio.sleep_forever()
        return outcome

    async def think(request):
        return await step(await two_steps(request))

    tools = Tools(lambda call: step("done"))
    with trio.CancelScope() as scope:
        if stop_at == 0:
            scope.cancel()
        await say(transcript, "go", ScriptedModel(think), tools, entry_id=TURN)
    assert scope.cancelled_caught
    assert texts(read_recent(path, 9))[0] == "go"

    model = ScriptedModel(two_steps)
    if resume:
        done = await say(transcript, "go", model, tools, entry_id=TURN, resumed=True)
    else:
        done = await say(await reopen(path), "hello", model, tools)
    assert done.text == "All done."
    assert [ran.id for ran in tools.calls] == ["c0", "c1"]
    assert texts(model.requests[-1].messages).count("go") == 1


async def test_a_failed_call_is_recorded_and_left_out_of_the_next_request(path):
    transcript, model = await reopen(path), ScriptedModel(ModelError("server", "It is down."), "Back.")
    with pytest.raises(ModelError, match="down"):
        await say(transcript, "first", model)
    stored = json.loads(path.read_bytes().splitlines()[-1])["message"]
    assert (stored["content"], stored["stopReason"], stored["errorMessage"]) == ([], "error", "It is down.")

    assert (await say(transcript, "second", model)).text == "Back."
    assert texts(model.requests[-1].messages) == ["first", "second"]


async def test_a_turn_retried_after_a_later_one_gets_its_own_answer(path):
    transcript, model = await reopen(path), ScriptedModel(ModelError("server", "Down."), "to B", "to A")
    with pytest.raises(ModelError):
        await say(transcript, "A", model, entry_id=TURN)
    await say(transcript, "B", model)

    assert (await say(transcript, "A", model, entry_id=TURN, resumed=True)).text == "to A"
    assert texts(model.requests[-1].messages)[-1] == "A"
    assert len({entry.id for entry in transcript.entries}) == len(transcript.entries)


async def test_an_endless_tool_loop_ends_in_words(path):
    transcript, tools, limit = await reopen(path), Tools(), ContextSettings(max_steps=3)
    done = await say(transcript, "go", ScriptedModel(call()), tools, entry_id=TURN, context=limit)
    assert len(tools.calls) == 3
    assert "stopped after 3 tool steps" in done.text
    assert texts(read_recent(path, 1)) == [done.text]


async def test_a_call_to_a_tool_when_none_is_offered_is_an_error_that_the_model_reads(path):
    model = ScriptedModel(call(), "Sorry.")
    await say(await reopen(path), "go", model)
    assert model.requests[1].messages[-1].is_error


async def test_any_other_refused_request_is_not_sent_twice(path):
    model = ScriptedModel(ModelError("request", "No such model."))
    with pytest.raises(ModelError):
        await say(await reopen(path), "hi", model)
    assert len(model.requests) == 1


async def test_a_transcript_deleted_during_a_turn_does_not_fail_it(path):
    async def delete(call):
        path.unlink()
        return "gone"

    model = ScriptedModel(call(), "Done.")
    assert (await say(await reopen(path), "go", model, Tools(delete))).text == "Done."
    assert texts(model.requests[-1].messages) == ["go"]


@pytest.mark.parametrize("source", sorted(STATE.glob("agents/*/sessions/*.jsonl")), ids=lambda p: p.name[:8])
async def test_a_conversation_from_clawdbot_carries_on(path, source):
    shutil.copy(source, path)
    stored = [
        line["message"] for line in map(json.loads, source.read_bytes().splitlines()) if "message" in line
    ]
    history = ["".join(part.get("text", "") for part in m["content"]) for m in stored if m["content"]]
    model = ScriptedModel()

    await say(await reopen(path), "still there?", model)

    assert texts(model.requests[0].messages) == [*history, "still there?"]
    assert path.read_bytes().startswith(source.read_bytes())


ids = st.sampled_from(["a", "b", "a_1", ""])
parts = st.lists(ids.map(call) | st.sampled_from(["", "hi", Thinking("hm")]), max_size=3)
answers = st.builds(
    lambda p, stop: assistant(*p, stop=stop), parts, st.sampled_from([None, "error", "aborted"])
)
histories = st.lists(st.sampled_from(["", "hi"]).map(user) | ids.map(result) | answers, max_size=12)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(histories)
def test_any_history_is_repaired_and_a_repaired_one_is_left_alone(history):
    repaired = repair([*history, user("last")])
    assert_well_formed(repaired)
    assert repair(repaired) == repaired
    assert repaired.count(user("hi")) == history.count(user("hi"))


def test_a_result_that_came_after_another_message_is_moved_to_its_call():
    history = [user("go"), assistant(call("a")), user("hurry"), result("a", "found")]
    assert texts(repair(history)) == ["go", "", "found", "hurry"]

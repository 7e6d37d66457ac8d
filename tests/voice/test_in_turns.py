"""The voice extra's place in a turn, with its child process replaced."""

from pathlib import Path

import pytest

from clawtrio.voice import allowance, engine
from tests.automation.conftest import home  # noqa: F401
from tests.fakes.model import Call, Reply


@pytest.fixture
def piper(tmp_path, monkeypatch):
    async def speak(child, function, task, result, seconds):
        Path(task.target).write_bytes(b"OggS\0")

    monkeypatch.setattr(engine.IdleChild, "call", speak)
    monkeypatch.setattr(engine, "has_voice_extra", lambda: True)
    (voice := tmp_path / "voice.onnx").touch()
    voice.with_suffix(".onnx.json").touch()
    return {"tts": {"provider": "piper", "piper": {"voice": str(voice)}}}


async def test_speech_uses_up_a_guests_allowance_and_nobody_elses(home, piper, monkeypatch):  # noqa: F811
    monkeypatch.setattr(allowance, "SECONDS_EACH", 20)

    async def speaks_for(chat):
        home.model.script(Reply(calls=[Call("tts", {"text": "Good morning"})]), "Done.")
        await home.write(chat)
        return home.model.requests[-1].messages[-1].text

    everyone = {"telegram": {"dmPolicy": "open", "allowFrom": [1001, "*"]}}
    async with home.running(messages=piper, channels=everyone):
        results = [await speaks_for(chat) for chat in (7001, 7001, 7002, 1001, 1001)]

    assert ["Queued" in each for each in results] == [True, False, True, True, True]
    assert "answer in writing" in results[1] and "people add" in results[1]

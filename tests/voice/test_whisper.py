"""Real speech through the real models, in a gateway whose config says nothing about voice."""

import os
import subprocess
import threading
from pathlib import Path

import pytest

from clawtrio.voice.catalog import VOICES_REPO
from tests.support.gateway import wait_until
from tests.support.services import require
from tests.system.e2e.chats import Chat, do, obey, wait_until_nothing_is_owed

OPEN = {"dmPolicy": "open", "allowFrom": [1001, "*"]}

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


def ffmpeg(arguments, given=b""):
    return subprocess.check_output(["ffmpeg", "-v", "error", *arguments.split(), "-"], input=given)


def serve_default_models(hub):
    kept = Path(require(os.environ.get("TEST_VOICE_MODELS"), "The voice extra's models"))
    for repo in ("openai/whisper-base", VOICES_REPO):
        files = filter(Path.is_file, (kept / repo).rglob("*"))
        hub.repos[repo] = {str(file.relative_to(kept / repo)): file.read_bytes() for file in files}


def test_installing_the_extra_is_enough_to_hear_and_to_speak(gateway, bot, model, record, hub):
    serve_default_models(hub)
    hub.hold, model.respond, chat = threading.Event(), obey, Chat(bot, 1001)
    gateway.env |= {"HF_ENDPOINT": hub.url, "CLAWTRIO_SKIP_LOCAL_MODELS": "0"}
    gateway.start(
        # With `replace`, the gateway looks for no model server on this machine.
        models={"mode": "replace"},
        channels={"telegram": {**OPEN, "groups": {"-1001": {"requireMention": True}}}},
        messages={"groupChat": {"mentionPatterns": ["computer"]}},
    )

    def ask(text=None, replies=1, to=chat, **fields):
        count = len(to.texts) + replies
        to.write(text, **fields)
        wait_until(lambda: len(to.texts) >= count, 300, "a reply")
        return "\n".join(to.texts[count - replies :])

    def hear(content, replies=1, to=chat):
        return ask(None, replies, to, voice=bot.upload(content)).lower()

    # The first note waits for the download, and through a restart.
    question = record("Hello computer. What is the weather like today?")
    assert "happens only once" in hear(question)
    wait_until_nothing_is_owed(gateway, bot)
    gateway.kill()
    hub.hold.set()
    gateway.start()
    wait_until(lambda: len(chat.texts) > 1, 300, "the answer")
    assert len(chat.texts) == 2 and "what is the weather like today" in chat.texts[1].lower()
    assert [path.name for path in (gateway.state / "models/voice").glob("w*")] == ["whisper-base"]

    # A name that is spoken in a group addresses the agent.
    assert "weather" in hear(question, to=Chat(bot, -1001))

    # Whisper understands Piper, whose voice note says how long it is.
    said = "The **children** come home from school at four, and dinner is in the kitchen."
    while "still being downloaded" in (result := ask(do("tts", text=said))):
        pass
    wait_until(lambda: any("Queued" in text for text in chat.texts), 300, f"a voice note after {result!r}")
    (spoken,) = (shown.file.content for shown in bot.shown(1001) if shown.file)
    assert b"OpusHead" in spoken[:64] and 2 < int(bot.calls_to("sendVoice")[0].params["duration"]) < 9
    understood = hear(spoken)
    assert "children come home from school" in understood and "kitchen" in understood
    assert "no voice for this language" in ask(do("tts", text="今日はいい天気ですね"))
    assert "has no de_DE-thorsten" in ask(do("tts", text="Das Essen ist um sieben fertig."))

    # In a long note, words at the start, across the end of the first part and at the end all arrive, once.
    words, pause = ffmpeg("-i - -ar 16000 -f s16le", spoken), bytes(32_000)
    samples = words + pause * (56 - len(words) // 32_000) + words + pause * 70 + words
    understood = hear(ffmpeg("-f s16le -ar 16000 -i - -f mp3", samples))
    assert (understood.count("children"), understood.count("kitchen")) == (3, 3), understood

    # The language is detected.
    german = subprocess.check_output(
        [
            "espeak-ng",
            "-v",
            "de",
            "-s",
            "130",
            "--stdout",
            "Guten Morgen. Ich habe eine Frage. Wie ist das Wetter?",
        ]
    )
    assert {"ich", "eine", "das", "ist"} & set(hear(german).split())

    # Silence, then noise, then a hum.
    sources = "anullsrc=d=5[a];anoisesrc=d=5:c=pink:seed=1[b];sine=f=220:d=5[c];[a][b][c]concat=n=3:v=0:a=1"
    assert "i heard no words" in hear(ffmpeg(f"-filter_complex {sources} -f opus"), replies=2)
    assert "the recording is damaged" in hear(b"OggS" + bytes(5000), replies=2)

    # Of a note that is cut short, the sender and the model are told that it is only a part.
    cut = hear(spoken[: len(spoken) * 4 // 5], replies=2)
    assert "heard only a part" in cut and "children" in cut
    assert "words may be missing]" in model.requests[-1].user_text

    # A guest's long recording is refused, with the cause.
    long = bot.upload(ffmpeg("-f lavfi -i anullsrc=d=1260:r=8000:cl=mono -c:a flac -f flac"))
    assert "20 minutes of voice notes a day" in ask(None, 2, Chat(bot, 2001), voice=long)

    assert "ctranslate2" not in Path(f"/proc/{gateway.process.pid}/maps").read_text()

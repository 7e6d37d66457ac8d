"""The `tts` tool with a real local speaker."""

import subprocess

from tests.system.e2e.chats import Chat, do, obey

ESPEAK = {"command": "espeak-ng", "args": ["--stdin", "-w", "{{OutputPath}}"]}


def files(bot):
    return [shown.file for shown in bot.shown(1001) if shown.file]


def test_a_commands_speech_becomes_a_voice_note(gateway, bot, model, speech, record, tmp_path):
    model.respond = obey
    broken = speech.provider() | {"apiKey": "a-wrong-key-123"}
    tts = {"provider": "openai", "openai": broken, "cli": ESPEAK, "maxTextLength": 50}
    gateway.start(messages={"tts": tts})
    chat = Chat(bot, 1001)

    assert "Queued" in chat.ask(do("tts", text="--version, and good morning"), replies=2)
    (tmp_path / "sent").write_bytes(files(bot)[0].content)
    facts = "ffprobe -v error -show_entries stream=codec_name,duration -of csv=p=0 sent"
    codec, seconds = subprocess.check_output(facts.split(), cwd=tmp_path, text=True).split(",")
    assert codec == "opus" and 1 < float(seconds) < 5 and len(bot.calls_to("sendVoice")) == 1
    assert "status 401" in gateway.log and "a-wrong-key-123" not in gateway.log
    assert "between 1 and 50" in chat.ask(do("tts", text="a" * 51))

    chat.ask("/send off")
    chat.write(do("tts", text="hush"))
    model.wait_for_requests(6)
    assert "switched off" in model.requests[-1].messages[-1].text
    assert len(files(bot)) == 1


def test_without_ffmpeg_the_speech_goes_as_a_file(gateway, bot, model, record, tmp_path):
    (spoken := tmp_path / "hello.wav").write_bytes(record("hello", "wav"))
    model.respond = obey
    gateway.env["PATH"] = str(tmp_path)
    gateway.start(messages={"tts": {"cli": {"command": "/bin/cat", "args": [str(spoken)]}}})
    chat = Chat(bot, 1001)

    chat.ask(do("tts", text="hello"), replies=2)
    assert [(file.file_name, file.content) for file in files(bot)] == [("voice.wav", spoken.read_bytes())]
    assert "needs ffmpeg" in gateway.log

    spoken.write_text("not audio")
    assert "messages.tts.cli: It gave no Ogg" in chat.ask(do("tts", text="hello"))


def test_a_speaker_that_will_not_work_is_reported(gateway):
    checked = gateway.configure(messages={"tts": {"provider": "edge", "auto": "always"}}).cli(
        "config", "validate"
    )

    report = checked.stdout + checked.stderr
    assert '"edge" is not supported' in report and "messages.tts.auto" in report

"""The voice extra without its models: its defaults, downloads, decoding and the wizard's offer."""

import subprocess
import sys
import threading
import wave

import pytest

from clawtrio import installation
from clawtrio.cli import wizard_voice
from clawtrio.cli.terminal import Terminal
from clawtrio.config import load_config, transcribers
from clawtrio.embedded import hub as hub_module
from clawtrio.errors import UserError
from clawtrio.setup.doctor.voice import check_voice
from clawtrio.voice import allowance, catalog, downloads, engine
from clawtrio.voice.child import audio
from clawtrio.voice.downloads import Downloads, NotReady
from clawtrio.voice.wire import Recode
from tests.support.cli import write_config
from tests.support.gateway import free_port

TONE = "-f lavfi -i aevalsrc=sin(2000*t)|sin(3000*t):d=4"
VOICE = catalog.piper("en_GB-cori-high")
FILES = {
    "en/en_GB/cori/high/en_GB-cori-high.onnx.json": b"{}",
    "en/en_GB/cori/high/en_GB-cori-high.onnx": bytes(range(250)) * 40,
}


@pytest.fixture
def configured(tmp_path):
    def load(config, **environment):
        write_config(tmp_path, config)
        return load_config(environ={"HOME": str(tmp_path), **environment})

    return load


def hearing(**audio):
    return {"tools": {"media": {"audio": audio}}}


@pytest.mark.parametrize(
    ("config", "hears", "speaks"),
    [
        ({}, "local", "piper"),
        (hearing(enabled=False), "", "piper"),
        (hearing(enabled=True), "openai groq local", "piper"),
        (hearing(models=[{"provider": "groq"}]), "groq", "piper"),
        ({"messages": {"tts": {"provider": "openai"}}}, "local", "openai"),
        ({"messages": {"tts": {"openai": {}, "piper": {}}}}, "local", "piper openai"),
        ({"messages": {"tts": {"provider": "piper", "cli": {"command": "x"}}}}, "local", "piper cli"),
    ],
)
def test_a_key_alone_sends_nobodys_voice_away(configured, monkeypatch, config, hears, speaks):
    monkeypatch.delenv("CLAWTRIO_SKIP_LOCAL_MODELS")
    config = configured(config, OPENAI_API_KEY="sk-a-key")

    assert [each.type or each.provider for _, each in transcribers.transcribers(config)] == hears.split()
    assert [setting.split(".")[-1] for setting, _ in transcribers.speakers(config)] == speaks.split()


def test_voices_are_chosen_by_language():
    assert catalog.voice_for("pt", {"pt-PT": "pt_PT-tugão-medium"}) == "pt_PT-tugão-medium"
    assert catalog.piper("pt_PT-tugão-medium").folder == "pt/pt_PT/tugão/medium"
    for language, name in catalog.DEFAULT_VOICES.items():
        assert catalog.piper(name).folder.startswith(f"{language}/")


def test_doctor_names_a_model_or_a_voice_that_cannot_be(configured):
    tts = {"piper": {"voice": "../../x", "voices": {"de": "/no/such.onnx"}}}
    config = configured(hearing(models=[{"type": "local", "model": "huge"}]) | {"messages": {"tts": tts}})

    found = [each.message for each in check_voice(config, has_accounts=True) if each.level == "error"]

    for message, cause in zip(found, ("no Whisper model", "no Piper voice", "no /no/such.onnx"), strict=True):
        assert cause in message


async def test_a_download_that_fails_is_waited_for_and_resumes(configured, hub, nursery, monkeypatch):
    monkeypatch.setattr(hub_module, "MAX_FAILED_TRIES", 1)
    monkeypatch.setattr(hub_module, "FIRST_DELAY_SECONDS", 0.001)
    hub.repos[VOICE.repo], hub.cuts = FILES, [2, 3000, 0]
    config, downloads = configured({}, HF_ENDPOINT=hub.url), Downloads(nursery)

    with pytest.raises(NotReady, match="it resumes"):
        await downloads.folder(config, VOICE, 60)
    folder = await downloads.folder(config, VOICE, 60)

    assert sorted(file.read_bytes() for file in folder.iterdir()) == sorted(FILES.values())
    assert [first for path, first, _ in hub.sent if path.endswith(".onnx")] == [0, 3000, 3000]


async def test_many_wait_for_one_download_and_none_for_a_wrong_name(configured, hub, nursery):
    hub.repos[VOICE.repo], hub.hold = FILES, threading.Event()
    config, downloads = configured({}, HF_ENDPOINT=hub.url), Downloads(nursery)

    for _ in range(3):
        with pytest.raises(NotReady):
            await downloads.folder(config, VOICE, 0)
    hub.hold.set()
    await downloads.folder(config, VOICE, 60)

    assert len(hub.sent) == len(FILES)
    with pytest.raises(UserError, match="does not offer whisper-tiny") as refused:
        await downloads.folder(config, catalog.whisper("tiny"), 60)
    assert not isinstance(refused.value, NotReady)


async def test_a_hub_that_never_answers_is_waited_for_only_a_while(configured, nursery, monkeypatch):
    config, fetching = configured({}, HF_ENDPOINT=f"http://127.0.0.1:{free_port()}"), Downloads(nursery)

    with pytest.raises(NotReady):
        await fetching.folder(config, VOICE, 60)
    monkeypatch.setattr(downloads, "UNREACHED_SECONDS", 0)
    with pytest.raises(UserError, match="Check the network") as refused:
        await fetching.folder(config, VOICE, 60)

    assert not isinstance(refused.value, NotReady)


@pytest.mark.limit("Voice: Sound that the extra hears or speaks for guests")
def test_guests_have_an_allowance_each_and_together():
    shared = allowance.Allowance()
    for guest in "abc":
        shared.use(guest, 1190, 0)
        with pytest.raises(allowance.OverLimit, match="20 minutes"):
            shared.use(guest, 1, 0)
    with pytest.raises(allowance.OverLimit):
        shared.use("d", 31, allowance.DAY_SECONDS - 1)
    shared.use("a", 1200, allowance.DAY_SECONDS)


def seconds_in(recording):
    audio.decode(Recode(str(recording), str(samples := recording.with_name("samples")), 60))
    return samples.stat().st_size / 32_000


@pytest.fixture(scope="module")
def tones(tmp_path_factory, record):
    """Four seconds in each format, in stereo, made by the ffmpeg program."""
    folder = tmp_path_factory.mktemp("tones")
    names = [f"tone.{suffix}" for suffix in ("opus", "m4a", "mp3", "wav", "flac", "webm")]
    subprocess.run([*f"ffmpeg -v error {TONE}".split(), *names], cwd=folder, check=True)
    return {name.partition(".")[2]: (folder / name).read_bytes() for name in names}


def test_each_format_is_known_by_its_content_and_damage_is_survived(tones, tmp_path):
    recording = tmp_path / "note.bin"
    for suffix, content in tones.items():
        recording.write_bytes(content)
        assert seconds_in(recording) == pytest.approx(4, abs=0.1), suffix
        middle = len(content) // 2
        recording.write_bytes(content[:middle] + b"\xff" * 300 + content[middle + 300 :])
        assert 1 < seconds_in(recording) < 4.1, suffix
        if suffix != "m4a":  # Its index is at its end.
            recording.write_bytes(content[: middle * 3 // 2])
            assert 1 < seconds_in(recording) < 3.9, suffix

    for content in (b"", b"plain words", tones["m4a"][:3000], tones["opus"][:60]):
        recording.write_bytes(content)
        with pytest.raises(UserError, match="is damaged, or is not"):
            seconds_in(recording)


def test_a_recording_that_has_lost_sound_is_told_from_a_whole_one(tones, tmp_path):
    def is_whole(content):
        (recording := tmp_path / "note.bin").write_bytes(content)
        return audio.decode(Recode(str(recording), str(tmp_path / "samples"), 60))

    for suffix, content in tones.items():
        assert is_whole(content), suffix
        if suffix != "m4a":  # Its index is at its end.
            assert not is_whole(content[: len(content) * 2 // 3]), suffix
        if suffix in ("opus", "m4a", "webm"):  # The others lose a moment, or play the damage as noise.
            middle = len(content) // 2
            assert not is_whole(content[:middle] + b"\xff" * 900 + content[middle + 900 :]), suffix
    # What is written to a pipe does not state its length.
    for form in ("opus", "wav", "flac", "webm", "adts", "mp3 -q:a 5"):
        assert is_whole(subprocess.check_output(f"ffmpeg -v error {TONE} -f {form} -".split())), form
    assert is_whole(tones["opus"] * 2) and is_whole(tones["mp3"] * 2)


def test_a_playlist_opens_no_other_file(tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs.mp3").write_bytes(tones["mp3"])
    (recording := tmp_path / "note.ogg").write_text("ffconcat version 1.0\nfile theirs.mp3\n")

    with pytest.raises(UserError, match="is damaged, or is not"):
        seconds_in(recording)


@pytest.mark.limit("Voice: A recording for the local model")
async def test_a_recording_that_is_too_long_is_refused(configured, nursery, tmp_path):
    with wave.open(str(recording := tmp_path / "long.wav"), "wb") as sound:
        sound.setparams((1, 1, 1000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 1000 * (engine.MAX_RECORDING_SECONDS + 5))
    config = configured(hearing(models=[{"type": "local", "model": str(tmp_path)}]))
    ((_, entry),) = transcribers.transcribers(config)

    with pytest.raises(allowance.OverLimit, match="longer than 30 minutes"):
        await engine.Engine(nursery).hear(config, entry, recording)


@pytest.mark.parametrize(
    ("is_terminal", "answer", "status", "shown"),
    [
        (True, "yes", 0, "Installed."),
        (True, "y", 1, "Installing failed"),
        (True, "", 0, "To add it"),
        (False, "y", 0, "To add it"),
    ],
)
def test_the_wizard_offers_the_extra(
    configured, tmp_path, monkeypatch, capsys, is_terminal, answer, status, shown
):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\necho "$@" > "$0.ran"\nexit {status}\n')
    python.chmod(0o700)
    monkeypatch.setattr(
        installation, "current", lambda: installation.Installation("clone", str(python), "/a b")
    )
    monkeypatch.setattr(wizard_voice, "has_voice_extra", lambda: False)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: is_terminal)
    monkeypatch.setattr("builtins.input", lambda _: answer)

    wizard_voice.offer_voice(Terminal(), configured({}))

    assert shown in capsys.readouterr().out
    ran = [file.read_text() for file in tmp_path.glob("*.ran")]
    assert len(ran) == (shown != "To add it")
    assert all(each.startswith("-m pip install ") and " faster-whisper>=" in each for each in ran)

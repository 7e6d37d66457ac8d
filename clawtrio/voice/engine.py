"""Hears with Whisper and speaks with Piper, in one child that ends when it is idle."""

from pathlib import Path

import trio

from clawtrio.children.process import IdleChild, call_once
from clawtrio.config import Config
from clawtrio.config.schema.voice import Piper, Transcriber
from clawtrio.config.transcribers import has_voice_extra
from clawtrio.errors import UserError
from clawtrio.installation import extra_hint
from clawtrio.voice import catalog, programs
from clawtrio.voice.allowance import LEAST_SECONDS, Allowance, OverLimit
from clawtrio.voice.downloads import Downloads
from clawtrio.voice.wire import HEARD_IN_PART, SAMPLE_RATE, Guess, Hear, Heard, Recode, Say

IDLE_SECONDS = 60
MAX_RECORDING_SECONDS = 30 * 60
DECODE_SECONDS = 120
DECODE_MEGABYTES = 512
# For one part of a recording, which is a minute of sound at most.
PART_SECONDS = 600
SECONDS_A_CHARACTER = 0.1
_CHARACTERS_A_SECOND = 15
# A wrong name or a full disk shows within this time, and then nobody is told to wait.
_FIRST_ANSWER_SECONDS = 1


class Engine:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._downloads = Downloads(nursery)
        self._allowance = Allowance()
        self._child = IdleChild(IDLE_SECONDS)
        nursery.start_soon(self._child.run)

    async def hear(
        self, config: Config, entry: Transcriber, recording: Path, guest: str | None = None
    ) -> str:
        """Raises NotReady while the model is being fetched, and otherwise UserError or OSError.

        `guest` is the id of the guest whose allowance it uses.
        """
        await _require_extra()
        name = entry.model or catalog.DEFAULT_SIZE
        model = catalog.as_path(name, config.paths.home) or await self._downloads.folder(
            config, catalog.whisper(name), _FIRST_ANSWER_SECONDS
        )
        language = catalog.language_code(entry.language or "auto")
        heard, texts = Heard("", None if language == "auto" else language, 0), []
        async with programs.scratch_folder() as folder:
            # The first part is counted beforehand, so that recordings which are refused count too.
            self._use(guest, LEAST_SECONDS)
            is_whole = await _recode("decode", recording, samples := folder / "samples")
            seconds = (await trio.Path(samples).stat()).st_size / 2 / SAMPLE_RATE
            if seconds > MAX_RECORDING_SECONDS:
                raise OverLimit(f"The recording is longer than {MAX_RECORDING_SECONDS // 60} minutes.")
            if seconds > LEAST_SECONDS:
                self._use(guest, seconds - LEAST_SECONDS)
            # Each part is a call of its own, so that a long recording takes turns with other people's.
            while heard.rest is not None:
                task = Hear(str(model), str(samples), heard.rest, heard.language, entry.prompt)
                heard = await self._child.call(
                    "clawtrio.voice.child.hear:hear", task, Heard, seconds=PART_SECONDS
                )
                texts.append(heard.text)
        words = " ".join(texts)
        return words if is_whole or not words.strip() else f"{words} {HEARD_IN_PART}"

    async def say(
        self, config: Config, piper: Piper, text: str, wanted_format: str, guest: str | None = None
    ) -> bytes:
        """Raises NotReady, NoVoice, OverLimit or another UserError."""
        await _require_extra()
        self._use(guest, len(text) / _CHARACTERS_A_SECOND)
        seconds = config.messages.tts.timeout_ms / 1000
        name = piper.voice or catalog.voice_for(await self._language(config, piper, text), piper.voices)
        voice = catalog.as_path(name, config.paths.home) or (
            await self._downloads.folder(config, catalog.piper(name), seconds) / f"{name}.onnx"
        )
        async with programs.scratch_folder() as folder:
            task = Say(str(voice), text, str(folder / "speech"), wanted_format)
            seconds += len(text) * SECONDS_A_CHARACTER
            await self._child.call("clawtrio.voice.child.say:say", task, type(None), seconds=seconds)
            return await programs.read_output(Path(task.target))

    def _use(self, guest: str | None, seconds: float) -> None:
        if guest is not None:
            self._allowance.use(guest, seconds, trio.current_time())

    async def _language(self, config: Config, piper: Piper, text: str) -> str:
        spoken = [*piper.voices, config.tools.media.audio.language or "en"]
        task = Guess(text, [catalog.language_code(each) for each in spoken], list(catalog.DEFAULT_VOICES))
        return await self._child.call(
            "clawtrio.voice.child.language:guess", task, str, seconds=DECODE_SECONDS
        )


async def as_opus(source: Path) -> bytes:
    """Raises UserError."""
    await _recode("to_opus", source, target := source.with_name("opus"))
    return await programs.read_output(target)


async def _recode(function: str, source: Path, target: Path) -> bool:
    """Returns whether it was whole. It may be anything, so a child of its own opens it, under limits."""
    return await call_once(
        f"clawtrio.voice.child.audio:{function}",
        Recode(str(source), str(target), MAX_RECORDING_SECONDS),
        bool,
        seconds=DECODE_SECONDS,
        max_megabytes=DECODE_MEGABYTES,
    )


async def _require_extra() -> None:
    if not has_voice_extra():
        raise UserError(f"It needs the voice extra. {await trio.to_thread.run_sync(extra_hint, 'voice')}")

"""Which transcribers a config names, and how one of them is called."""

from pathlib import Path

import trio
from msgspec.structs import replace

from clawtrio.config import Agent, Config
from clawtrio.config.schema.voice import Transcriber, Transcribing
from clawtrio.errors import UserError
from clawtrio.files import decode_text
from clawtrio.net.http import HttpClient
from clawtrio.net.multipart import FilePart
from clawtrio.providers import speech
from clawtrio.voice import formats, programs

AUDIO = "tools.media.audio"
DEFAULT_MAX_BYTES = 20 * 1024 * 1024
DEFAULT_SECONDS = 60
# Several hours of speech.
MAX_CHARS = 200_000

_DEFAULT_MODELS = {"openai": "gpt-4o-mini-transcribe", "groq": "whisper-large-v3-turbo"}
_USUAL_MODEL = "whisper-1"


def transcribers(config: Config) -> list[tuple[str, Transcriber]]:
    """Each with its place in the config, in the order to try them."""
    media, audio = config.tools.media, config.tools.media.audio
    if audio.enabled is False:
        return []
    found = [(f"{AUDIO}.models[{index}]", each) for index, each in enumerate(audio.models)]
    found += [
        (f"tools.media.models[{index}]", each)
        for index, each in enumerate(media.models)
        if "audio" in (each.capabilities or ()) or (each.capabilities is None and _is_known(each))
    ]
    if not found and audio.base_url:
        found = [(f"{AUDIO}.baseUrl", Transcriber())]
    elif not found and audio.enabled:
        found = [(f"{AUDIO}.enabled", Transcriber(provider=name)) for name in _DEFAULT_MODELS]
    return [(setting, _inheriting(each, audio)) for setting, each in found]


def _is_known(entry: Transcriber) -> bool:
    """Whether an entry of `tools.media.models` names a known speech model. Others are likely for images."""
    model = (entry.model or _USUAL_MODEL).lower()
    return (entry.provider or "").lower() in _DEFAULT_MODELS and ("whisper" in model or "transcribe" in model)


def _inheriting(entry: Transcriber, defaults: Transcribing) -> Transcriber:
    unset = (name for name in Transcribing.__struct_fields__ if getattr(entry, name) is None)
    return replace(entry, **{name: getattr(defaults, name) for name in unset})


def name_of(entry: Transcriber) -> str:
    if _is_command(entry):
        return Path(entry.command or "a command").name
    return "/".join(filter(None, (entry.provider, _model(entry))))


def _is_command(entry: Transcriber) -> bool:
    return entry.type == "cli" or (entry.type is None and bool(entry.command))


def _model(entry: Transcriber) -> str:
    return entry.model or _DEFAULT_MODELS.get((entry.provider or "").lower(), _USUAL_MODEL)


async def transcribe(config: Config, http: HttpClient, agent: Agent, entry: Transcriber, path: Path) -> str:
    """The words, on one line. Raises UserError or OSError."""
    limit, seconds = entry.max_bytes or DEFAULT_MAX_BYTES, entry.timeout_seconds or DEFAULT_SECONDS
    if (await trio.Path(path).stat()).st_size > limit:
        raise UserError(f"The recording is larger than {limit:,} bytes (maxBytes).")
    with trio.move_on_after(seconds):
        text = await (
            _by_command(entry, path) if _is_command(entry) else _by_server(config, http, agent, entry, path)
        )
        return " ".join(text[:MAX_CHARS].split())[: entry.max_chars]
    raise UserError(f"It took more than {seconds} s (timeoutSeconds).")


async def _by_command(entry: Transcriber, path: Path) -> str:
    if not entry.command:
        raise UserError('Its type is "cli", so it needs a command.')
    async with programs.scratch_folder() as folder:
        values = {
            "MediaPath": str(path),
            "MediaDir": str(path.parent),
            "OutputDir": str(folder),
            "OutputBase": str(folder / "transcript"),
            "Language": entry.language or "",
            "Prompt": entry.prompt or "",
            "MaxChars": str(entry.max_chars or ""),
        }
        output = await programs.run(programs.command_line(entry.command, entry.args, values), folder)
        # Whisper's own commands print time stamps, and write the bare words to a file.
        for written in sorted(await trio.Path(folder).glob("*.txt"))[:1]:
            output = await programs.read_output(Path(written))
    return decode_text(output, "replace")


async def _by_server(config: Config, http: HttpClient, agent: Agent, entry: Transcriber, path: Path) -> str:
    if entry.provider:
        server = await speech.server_of(config, agent, entry.provider, entry.base_url)
    elif entry.base_url:
        server = speech.Server(entry.base_url)
    else:
        raise UserError("It needs a provider, a baseUrl or a command.")
    async with await trio.open_file(path, "rb") as file:
        described = formats.name_and_type(await file.read(formats.HEAD_BYTES))
    fields = {"model": _model(entry), "language": entry.language, "prompt": entry.prompt}
    return await speech.transcribe(
        http,
        replace(server, headers={**server.headers, **(entry.headers or {})}),
        FilePart(path, *(described or (f"voice{path.suffix}", "application/octet-stream"))),
        {name: value for name, value in fields.items() if value},
    )

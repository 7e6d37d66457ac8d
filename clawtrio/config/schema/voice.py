"""`tools.media` and `messages.tts`: speech to text, and text to speech."""

from collections.abc import Mapping
from typing import Literal

from clawtrio.config.schema.base import LocalPath, Positive, Section, Strings, Trimmed
from clawtrio.config.schema.routing import SendPolicy


class Transcribing(Section, frozen=True, kw_only=True):
    """A model's unset keys come from `tools.media.audio`."""

    unsupported = "providerOptions deepgram"

    base_url: Trimmed | None = None
    headers: Mapping[str, str] | None = None
    language: Trimmed | None = None
    prompt: str | None = None
    max_bytes: Positive | None = None
    max_chars: Positive | None = None
    timeout_seconds: Positive | None = None


class Transcriber(Transcribing, frozen=True, kw_only=True):
    unsupported = "profile preferredProfile"

    type: Literal["provider", "cli", "local"] | None = None
    provider: Trimmed | None = None
    model: Trimmed | None = None
    command: LocalPath | None = None
    args: tuple[LocalPath, ...] = ()
    capabilities: Strings | None = None


class AudioAttachments(Section, frozen=True, kw_only=True):
    unsupported = "prefer"
    harmless = {"prefer": ("first",)}

    mode: Literal["first", "all"] = "all"
    max_attachments: Positive | None = None


class Audio(Transcribing, frozen=True, kw_only=True):
    enabled: bool | None = None
    models: tuple[Transcriber, ...] = ()
    scope: SendPolicy = SendPolicy()
    attachments: AudioAttachments = AudioAttachments()


class Media(Section, frozen=True, kw_only=True):
    unsupported = "image video"

    audio: Audio = Audio()
    models: tuple[Transcriber, ...] = ()
    concurrency: Positive = 2


class SpeechEndpoint(Section, frozen=True, kw_only=True):
    base_url: Trimmed | None = None
    api_key: Trimmed | None = None
    # Unset, it depends on the server and the voice.
    model: Trimmed = ""
    voice: Trimmed = "alloy"


class SpeechCommand(Section, frozen=True, kw_only=True):
    command: LocalPath
    args: tuple[LocalPath, ...] = ()


class Piper(Section, frozen=True, kw_only=True):
    # Speaks every text. Unset, the text's language chooses from `voices`, and then from the built-in ones.
    voice: Trimmed | None = None
    voices: Mapping[str, Trimmed] = {}


Speaker = SpeechEndpoint | SpeechCommand | Piper


class Tts(Section, frozen=True, kw_only=True):
    unsupported = "auto enabled mode summaryModel modelOverrides prefsPath elevenlabs edge"
    harmless = {"auto": ("off",), "enabled": (False,)}

    provider: Literal["openai", "cli", "piper", "elevenlabs", "edge"] | None = None
    openai: SpeechEndpoint | None = None
    cli: SpeechCommand | None = None
    piper: Piper | None = None
    max_text_length: Positive = 4096
    timeout_ms: Positive = 30_000

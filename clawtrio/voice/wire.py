"""What the gateway asks of the voice extra's children. Sound passes between them in files."""

import msgspec

# What Whisper takes. A decoded recording is 16-bit mono samples at this rate, with no header.
SAMPLE_RATE = 16_000
# What follows the words of a damaged recording.
HEARD_IN_PART = "[the recording is damaged, so some of its words may be missing]"


class Convert(msgspec.Struct, frozen=True):
    checkpoint: str
    target: str


class Recode(msgspec.Struct, frozen=True):
    source: str
    target: str
    # The sound is cut off just after this, so the result's length shows whether there was more.
    max_seconds: int


class Hear(msgspec.Struct, frozen=True):
    """One part of a decoded recording."""

    model: str
    samples: str
    start: int
    language: str | None
    prompt: str | None


class Heard(msgspec.Struct, frozen=True):
    text: str
    # The language for the later parts. None while it is in doubt.
    language: str | None
    # Where the next part starts. None after the last.
    rest: int | None


class Guess(msgspec.Struct, frozen=True):
    text: str
    # The household's languages, which decide a text that is too short to tell.
    likely: list[str]
    # The languages that have a voice, which are preferred to their dialects.
    voiced: list[str]


class Say(msgspec.Struct, frozen=True):
    voice: str
    text: str
    target: str
    # `opus` or `mp3`.
    format: str

"""Decodes and encodes sound with PyAV, which carries FFmpeg's libraries."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av

from clawtrio.errors import UserError
from clawtrio.voice.formats import is_cut_short
from clawtrio.voice.wire import SAMPLE_RATE, Recode

# FFmpeg also knows playlists, which name other files and URLs for it to open.
_ONLY_RECORDINGS = {
    "format_whitelist": "ogg,mov,mp3,wav,flac,matroska,aac,amr,caf,aiff,asf",
    "protocol_whitelist": "none",
}
# The container, the codec, the sample rate and the bit rate.
_FORMATS = {"opus": ("ogg", "libopus", 48_000, 32_000), "mp3": ("mp3", "libmp3lame", 24_000, 48_000)}
# Less than this may be missing from a sound file: encoders pad the ends, and round the times.
_LOST_SECONDS = 0.3
_UNREADABLE = "The recording is damaged, or is not Ogg, M4A, MP3, WAV, FLAC, WebM or AMR audio."


def decode(task: Recode) -> bool:
    """Returns whether all of the recording could be read."""
    recording = _Recording(task.source)
    with Path(task.target).open("wb") as samples:
        for frame in _mono_frames(recording.frames(), SAMPLE_RATE, task.max_seconds):
            samples.write(memoryview(frame.planes[0])[: frame.samples * 2])
    return recording.is_whole


def to_opus(task: Recode) -> bool:
    """Returns what `decode` does."""
    recording = _Recording(task.source)
    encode(_mono_frames(recording.frames(), _FORMATS["opus"][2], task.max_seconds), task.target, "opus")
    return recording.is_whole


def encode(frames: Iterable[Any], target: str, wanted_format: str) -> None:
    container, codec, rate, bit_rate = _FORMATS[wanted_format]
    with av.open(target, "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono", bit_rate=bit_rate)
        for frame in frames:
            frame.pts = None
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def _mono_frames(frames: Iterable[Any], rate: int, max_seconds: int) -> Iterator[Any]:
    count = 0
    for frame in _resampled(frames, rate):
        yield frame
        if (count := count + frame.samples) > max_seconds * rate:
            return
    if not count:
        raise UserError(_UNREADABLE)


def _resampled(frames: Iterable[Any], rate: int) -> Iterator[Any]:
    """A resampler takes one kind of frame, and recordings that were joined have several."""
    resampler, kind = None, None
    for frame in frames:
        if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
            yield from resampler.resample(None) if resampler else ()
            resampler = av.AudioResampler("s16", "mono", rate)
        assert resampler
        frame.pts = None
        yield from resampler.resample(frame)
    yield from resampler.resample(None) if resampler else ()


class _Recording:
    def __init__(self, source: str) -> None:
        self._source = Path(source)
        # It is set once `frames` has ended.
        self.is_whole = False

    def frames(self) -> Iterator[Any]:
        """As many as can be read: a damaged packet is left out, and a recording cut short ends there."""
        try:
            with (
                self._source.open("rb") as file,
                av.open(file, container_options=_ONLY_RECORDINGS, metadata_errors="ignore") as recording,
            ):
                if not recording.streams.audio:
                    return
                stream, seconds, first, last = recording.streams.audio[0], 0.0, None, 0.0
                for packet in recording.demux(stream):
                    with suppress(av.InvalidDataError):
                        for frame in packet.decode():
                            seconds += frame.samples / frame.sample_rate
                            if frame.time is not None:
                                first, last = frame.time if first is None else first, frame.time
                            yield frame
                expected = max(last - (first or 0), _stated_seconds(recording, stream))
                self.is_whole = expected - seconds < _LOST_SECONDS and not is_cut_short(file)
        except MemoryError:
            raise
        # A seek beyond the file's ends fails in Python's own file object.
        except (av.FFmpegError, OSError, ValueError):
            return


def _stated_seconds(recording: Any, stream: Any) -> float:
    """0 where FFmpeg only guesses from the bit rate. An MP3 that states its length also has a start time."""
    name = recording.format.name
    if name in ("aac", "amr") or (name == "mp3" and not stream.start_time):
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # The length of a file with several streams may be that of another one.
    return (recording.duration or 0) / av.time_base if len(recording.streams) == 1 else 0

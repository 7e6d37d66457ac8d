"""Reads what people and the assistant said from a transcript, turn by turn. It blocks."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from typing import BinaryIO

import msgspec

from clawtrio import jsonio
from clawtrio.agent.markup import read_content
from clawtrio.agent.reply import parse_reply
from clawtrio.recall.ownership import ENVELOPE, SENDER_LABEL, chat_in
from clawtrio.recall.text import Said
from clawtrio.registry import CHANNELS

USER, ASSISTANT = "user", "assistant"
MAX_LINE_BYTES = 2 * 2**20
_PIECE_BYTES = 2**16
# The first characters stay, since one may end an escape that began in the piece before.
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{8})[A-Za-z0-9+/]{1000,}")
_TOOL_RESULT = re.compile(rb'"role": ?"toolResult"')
_LATEST_MS = 32_503_680_000_000

# Older transcripts record no origin, so the turns that no person began are known by their words.
_HEARTBEAT = re.compile(r"HEARTBEAT_OK|^A new session was started via|^Pre-compaction memory flush", re.M)
_AUTOMATIC = re.compile(r"\[cron:|\[hook: |\[From the session |A background task ")
# What the gateway adds to a message. A file's text is indexed from the copy beside the file.
_FILE_TEXT = re.compile(r"^\[Between the marks is .*\n<(file-\w{12})>(?s:.*?)^</\1>$\n?", re.MULTILINE)
_LABEL = re.compile(
    r"\A(?:System: .*\n)+|^\[(?:replying to |Another model looked at ).*(?:\n  .*)*$\n?"
    r"|^\[(?:time: |late: |message_id: |\w+ attached|The sender's |Only the first |stopped before it"
    r"|transcribed from|a recording that|From the message that|The earlier messages of|It cannot be read"
    r"|You cannot see the |The images are the |There is more\.|Chat messages since"
    r"|Current message -).*\]$\n?",
    re.MULTILINE,
)
# What a bare `/new` stores as the person's words: ours, and Clawdbot's.
_GREETING = re.compile(r"^A new session (?:has just started\. Greet the user|was started via /new) .*$", re.M)
_QUEUED = re.compile(r"^(?:\[Queued messages while agent was busy\]|---\nQueued #\d+)$\n?", re.MULTILINE)
_ATTACHED = re.compile(r"^\[file attached: [^\]\n]*/(\w[\w.-]*)\]$", re.MULTILINE)
_FROM = re.compile(r"^\[from: (.*?)(?: \([^()\n]*\))?\]$\n?", re.MULTILINE)
_FROM_ID = re.compile(r"^\[from: .* \(([^()\n]+)\)\]$", re.MULTILINE)
_OVERHEARD = re.compile(r"^([^()\n]{1,80}) \([^\n]*?\): (.*(?:\n  .*)*)", re.MULTILINE)


class _Part(msgspec.Struct, frozen=True, gc=False):
    type: str = ""
    text: str = ""


class _Message(msgspec.Struct, frozen=True, rename="camel"):
    role: str = ""
    content: str | list[_Part] = ""
    timestamp: float | str | None = None
    stop_reason: str | None = None


class _Line(msgspec.Struct, frozen=True):
    """The fields that are searched. The decoder skips the rest, so no picture and no thought is kept."""

    message: _Message | None = None
    timestamp: str = ""
    turn: str | None = None
    home: str | None = None
    origin: str | None = None


class Position(msgspec.Struct, frozen=True):
    """The start of a line of a transcript."""

    offset: int = 0
    line: int = 1


class Turn(msgspec.Struct):
    start: Position
    end: Position
    # Empty if it is someone else's.
    talk: list[Said]
    # False while the model has yet to answer.
    is_finished: bool = False
    # The stored names of the files that were sent with it.
    files: list[str] = []


class Opening(msgspec.Struct, frozen=True):
    """A user's message as it is stored, with the home that it records and what began its turn."""

    home: str | None
    origin: str
    text: str
    at_ms: int


_decode = jsonio.decoder(_Line)
# Gets the home that a turn recorded, its first message, and that message's time in milliseconds.
IsOwn = Callable[[str | None, str, int], bool]


def turns(file: BinaryIO, start: Position, is_own: IsOwn) -> Iterator[Turn]:
    turn, turn_id, has_answers = Turn(start, start, [], is_finished=True), None, False
    for begin, end, line in _lines(file, start):
        if line and (message := line.message):
            text = _text_of(message)
            if message.role == USER:
                if turn.end != turn.start and (turn.is_finished or not line.turn or line.turn != turn_id):
                    yield turn
                    turn = Turn(begin, end, [])
                origin = origin_of(line.origin, line.home, text)
                turn_id, turn.is_finished = line.turn, False
                has_answers = origin != "heartbeat" and is_own(line.home, text, _milliseconds(line))
                if has_answers and origin in ("chat", "api"):
                    at, text = _milliseconds(line) // 1000, _FILE_TEXT.sub("", text)
                    turn.files += _ATTACHED.findall(text)
                    turn.talk += [Said(begin.line, at, *each) for each in spoken(text)]
            elif message.role == ASSISTANT:
                turn.is_finished = message.stop_reason not in ("toolUse", "error", "aborted")
                if has_answers and text and (said := parse_reply(read_content(text).words).text):
                    turn.talk.append(Said(begin.line, _milliseconds(line) // 1000, ASSISTANT, said))
        turn.end = end
    if turn.end != turn.start:
        yield turn


def openings(file: BinaryIO) -> Iterator[Opening]:
    for _, _, line in _lines(file, Position()):
        if line and line.message and line.message.role == USER:
            text = _text_of(line.message)
            yield Opening(line.home, origin_of(line.origin, line.home, text), text, _milliseconds(line))


def answers_in_group(file: BinaryIO) -> Iterator[tuple[str, str]]:
    """The host's day and the sender's id, for each of the model's answers to one sender alone."""
    senders: set[str] = set()
    for _, _, line in _lines(file, Position()):
        if not (line and (message := line.message)):
            continue
        if message.role == USER:
            senders = set(_FROM_ID.findall(_text_of(message)))
        elif message.role == ASSISTANT and len(senders) == 1 and message.stop_reason in ("stop", "toolUse"):
            yield date.fromtimestamp(_milliseconds(line) / 1000).isoformat(), min(senders)


def is_direct_chat(file: BinaryIO) -> bool:
    """Of one of Clawdbot's: whether a person wrote in it, and nothing shows a group."""
    has_person = False
    for _, _, line in _lines(file, Position()):
        if line and line.message and line.message.role == USER:
            if _FROM.search(text := _text_of(line.message)):
                return False
            has_person = has_person or "[message_id: " in text
    return has_person


def _lines(file: BinaryIO, at: Position) -> Iterator[tuple[Position, Position, _Line | None]]:
    """Each whole line, with where it and the next begin. None for a tool's result or a damaged line."""
    file.seek(at.offset)
    while piece := file.readline(_PIECE_BYTES):
        raw, size, is_wanted = piece, len(piece), not _TOOL_RESULT.search(piece, 0, 400)
        if not piece.endswith(b"\n"):
            raw = _BASE64.sub(rb"\1", piece)
            while not piece.endswith(b"\n") and (piece := file.readline(_PIECE_BYTES)):
                size += len(piece)
                if is_wanted := is_wanted and len(raw) < MAX_LINE_BYTES:
                    raw += _BASE64.sub(rb"\1", piece)
        try:
            line = _decode(raw) if is_wanted else None
        except ValueError:
            line = None
        if not piece and not line:  # It is still being written.
            return
        if not line and re.search(rb'"role": ?"user"', raw[:400]):
            # Whose this turn is cannot be read, so its answer must not pass for the last turn's.
            line = _Line(_Message(USER), home="?")
        begin, at = at, Position(at.offset + size, at.line + 1)
        yield begin, at, line


def _text_of(message: _Message) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join([part.text for part in message.content if part.type == "text"])


def _milliseconds(line: _Line) -> int:
    if line.message and isinstance(ms := line.message.timestamp, float) and 0 < ms < _LATEST_MS:
        return int(ms)
    try:
        return min(max(int(datetime.fromisoformat(line.timestamp).timestamp() * 1000), 0), _LATEST_MS)
    except ValueError:
        return 0


def origin_of(recorded: str | None, home: str | None, text: str) -> str:
    """What began a turn, by the origin and the home on its first line, or else by its words."""
    if recorded or home or "[message_id: " in text:
        return recorded or "chat"
    if _HEARTBEAT.search(text):
        return "heartbeat"
    return "system" if text.startswith("System: ") or _AUTOMATIC.match(text) else "chat"


def spoken(text: str) -> Iterator[tuple[str, str]]:
    """Each speaker in a user's message, with their words and without the gateway's labels."""
    before, has_overheard, rest = text.partition("\n[Now, to you]\n")
    if has_overheard and ("[Said in this chat" in before or "[Said earlier in" in before):
        overheard = _OVERHEARD.findall(before.partition("[Said in this chat")[2])
        yield from ((name, said.replace("\n  ", "\n")) for name, said in overheard)
        text = rest
    text = _LABEL.sub("", SENDER_LABEL.sub("", text))
    text = ENVELOPE.sub(lambda found: "" if _is_envelope(found) else found[0], _QUEUED.sub("", text))
    # In a group, each message is followed by its sender.
    pieces = [*_FROM.split(_GREETING.sub("", text)), USER]
    for said, name in zip(pieces[::2], pieces[1::2], strict=True):
        if said.strip():
            yield name[:80], said.strip()


def _is_envelope(found: re.Match[str]) -> bool:
    """That of a channel which we lack is known by its time."""
    return chat_in(found)[0] in CHANNELS or bool(re.search(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d", found[2]))

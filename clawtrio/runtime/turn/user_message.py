"""Builds the user's message of a turn. Ids and times go here, so that the system prompt never changes."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime, tzinfo

from msgspec.structs import replace

from clawtrio.clock import now_ms
from clawtrio.conversation import Text, UserMessage, text_of
from clawtrio.journal.records import CONTEXT, Work
from clawtrio.messages import Attachment, Edit, Inbound, Quote
from clawtrio.runtime.turn.attachments import MAX_FILES
from clawtrio.runtime.turn.received import Received
from clawtrio.runtime.turn.threads import Thread

MAX_QUOTE_CHARS = 1000
MAX_CONTEXT_CHARS = 8000
# Of the files that were posted in a group with no mention: how many a turn is given, and how old they may be.
MAX_POSTED_FILES = 5
POSTED_FILES_MS = 30 * 60 * 1000


async def user_message(
    works: Sequence[Work],
    context: Sequence[Work],
    receive: Callable[[Work, int, int], Awaitable[Received]],
    zone: tzinfo | None,
    late: str | None = None,
    thread: Thread = (),
) -> tuple[UserMessage, list[str]]:
    """The message for the model, and what to tell the chat of files that could not be fetched."""
    works, context = _with_edits(works, [each for each in context if not each.is_only_a_part])
    notes: dict[str, list[str]] = defaultdict(list)
    images = [image for work in works for image in work.images]
    problems: list[str] = []
    files_received: list[Received] = []
    for work, number in (wanted := _files_to_fetch(works, context)):
        received = await receive(work, number, len(wanted))
        is_quoted = work.message and number >= len(work.message.attachments)
        notes[work.id] += ["[From the message that this replies to:]"] if is_quoted else []
        notes[work.id].append(received.note)
        images += received.images
        files_received.append(received)
        # The sender may not have meant a file that was only posted nearby.
        problems += [received.problem] if received.problem and work.handling != CONTEXT else []
    for work in works:
        if (files := len(work.message.files) if work.message else 0) > MAX_FILES:
            notes[work.id].append(f"[Only the first {MAX_FILES} of the sender's {files} files were taken]")
            problems.append(f"I took only the first {MAX_FILES} of your {files} files.")
    now = now_ms()
    text = turn_text(works, context, datetime.fromtimestamp(now / 1000, UTC).astimezone(zone), notes, thread)
    message = UserMessage((Text(f"{text}\n{_late(late)}" if late else text), *images), now)
    return with_files(message, files_received) if files_received else message, problems


def with_files(message: UserMessage, received: Sequence[Received]) -> UserMessage:
    """Record the message's files for API clients, and which parts of its text are notes about them."""
    text = text_of(message)
    spans = [(start, start + len(each.note)) for each in received if (start := text.find(each.note)) >= 0]
    files = tuple(each.file for each in received if each.file)
    return replace(message, files=files, file_notes=tuple(sorted(spans)))


def _with_edits(works: Sequence[Work], context: Sequence[Work]) -> tuple[list[Work], list[Work]]:
    """An edit of a message that the model has yet to read replaces its text, and is then left out."""
    edits = {
        _place(said, said.event.message_id): work
        for work in context
        if (said := work.message) and isinstance(said.event, Edit)
    }
    if not edits:
        return list(works), list(context)
    applied: set[str] = set()

    def edited(work: Work) -> Work:
        if not (work.message and (edit := edits.get(_place(work.message, work.message.message_id)))):
            return work
        applied.add(edit.id)
        return replace(work, text=edit.text, message=replace(work.message, text=edit.text))

    works, context = list(map(edited, works)), list(map(edited, context))
    unapplied = {edit.id for edit in edits.values()} - applied
    return works, [
        work
        for work in context
        if work.id in unapplied or not (work.message and isinstance(work.message.event, Edit))
    ]


def _place(message: Inbound, message_id: str) -> tuple[str, ...]:
    return message.address.channel, message.address.chat_id, message.sender.id, message_id


def _files_to_fetch(works: Sequence[Work], context: Sequence[Work]) -> list[tuple[Work, int]]:
    """Each file once: those just posted in the chat, then the turn's own and those that it replies to."""
    own: dict[tuple[str, int], tuple[Work, int]] = {}
    for work in works:
        if not (message := work.message):
            own |= {(file.id, 0): (work, number) for number, file in enumerate(work.uploads)}
            continue
        for number in range(min(len(message.files), MAX_FILES)):
            quoted = number - len(message.attachments)
            key = (
                (message.quote.message_id, quoted)
                if message.quote and quoted >= 0
                else (message.message_id, number)
            )
            own.setdefault(key, (work, number))
    asked = works[0].message
    posted = [
        (work, number)
        for work in context
        if asked and (said := work.message) and said.address == asked.address and not said.event
        if asked.sent_at_ms - said.sent_at_ms < POSTED_FILES_MS
        for number, file in enumerate(said.attachments)
        if file.kind in ("image", "file") and (said.message_id, number) not in own
    ]
    return [*posted[-MAX_POSTED_FILES:], *own.values()]


def late_note(late: str, zone: tzinfo | None) -> UserMessage:
    """For a turn that goes on long after its message was written to the transcript."""
    now = now_ms()
    time = turn_text((), (), datetime.fromtimestamp(now / 1000, UTC).astimezone(zone))
    return UserMessage((Text(f"{time}\n{_late(late)}"),), now)


def _late(late: str) -> str:
    return f"[late: the last message was sent or due {late} ago. Allow for that; the reader is told]"


def turn_text(
    works: Sequence[Work],
    context: Sequence[Work],
    now: datetime,
    notes: Mapping[str, Sequence[str]] | None = None,
    thread: Thread = (),
) -> str:
    """`notes` are about the files of each work, by its id."""
    notes = notes or {}
    lines = [system] if (system := system_text(context)) else []
    if thread is None:
        lines.append("[The earlier messages of this thread could not be read]")
    elif thread:
        lines.append("[Said earlier in this thread, for context]")
        # The dash keeps someone who calls themselves "System" from writing one of the lines above.
        lines += [f"- {_author(said)}: {_quoted(said.text, said.attachments)}" for said in thread]
    if overheard := [(item.message, notes.get(item.id, ())) for item in context if item.message]:
        lines.append("[Said in this chat since your last reply, for context]")
        for said, its_notes in overheard:
            lines += [_overheard(said, is_fetched=bool(its_notes)), *its_notes]
    if thread or overheard:
        lines.append("[Now, to you]")
    lines += [_body(work, notes.get(work.id, ())) for work in works]
    lines.append(f"[time: {now:%a %Y-%m-%d %H:%M %Z}]")
    return "\n".join(lines)


def without_time(text: str) -> str:
    """A turn's text without the time of day, which ends it for the model."""
    return re.sub(r"\n?\[time: [^\]\n]{1,60}\]\Z", "", text)


def system_text(context: Sequence[Work]) -> str:
    """The notes and reports with which a turn's message begins."""
    return "\n".join([f"System: {item.text[:MAX_CONTEXT_CHARS]}" for item in context if not item.message])


def _overheard(message: Inbound, *, is_fetched: bool) -> str:
    text = _quoted(message.text, () if is_fetched or message.event else message.attachments)
    if isinstance(message.event, Edit):
        return f"{_who(message)}: [corrected message_id {message.event.message_id} to] {text}"
    about = f" [on your message: {_quoted(message.quote.text)}]" if message.event and message.quote else ""
    return f"{_who(message)}: {text}{about}"


def _body(work: Work, notes: Sequence[str]) -> str:
    lines = [work.text, *notes] if work.text else list(notes)
    if not (message := work.message):
        return "\n".join(lines)
    if quote := message.quote:
        # The model has no other way to the words of a quoted voice note.
        is_spoken = any(file.kind == "audio" for file in quote.attachments)
        limit = MAX_CONTEXT_CHARS if is_spoken else MAX_QUOTE_CHARS
        lines.append(f"[replying to {_author(quote)}: {_quoted(quote.text, limit=limit)}]")
    if message.peer_kind != "dm":
        lines.append(f"[from: {_who(message)}]")
    if not message.event:
        lines.append(f"[message_id: {message.message_id}]")
    return "\n".join(lines)


def _author(said: Quote) -> str:
    """Only the bot has a name in brackets, so nobody can pass for it."""
    return "(you)" if said.is_from_bot else _name(said.sender_name)


def _who(message: Inbound) -> str:
    return f"{_name(message.sender.name)} ({message.sender.id})"


def _name(name: str) -> str:
    """A display name without brackets or colons. People choose theirs, and it must not pass for a label."""
    return " ".join("".join(" " if each in "[]():" else each for each in name[:80]).split()) or "someone"


def _quoted(text: str, files: Sequence[Attachment] = (), limit: int = MAX_QUOTE_CHARS) -> str:
    """Every line but the first is indented, so that none can pass for one of ours."""
    unfetched = [f"[{file.kind}{f' {_name(file.file_name)}' if file.file_name else ''}]" for file in files]
    return "\n  ".join([*text[:limit].splitlines(), *unfetched]) or "(no text)"

"""Words the user's side of a turn. Ids and times go here, so that the system prompt never changes."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from clawtrio.journal.records import Work
from clawtrio.messages import Inbound

MAX_QUOTE_CHARS = 1000
MAX_CONTEXT_CHARS = 8000


def turn_text(works: Sequence[Work], context: Sequence[Work], now: datetime) -> str:
    lines = [f"System: {item.text[:MAX_CONTEXT_CHARS]}" for item in context if not item.message]
    if overheard := [item.message for item in context if item.message]:
        lines.append("[Said in this chat since your last reply, for context]")
        lines += [f"{_who(said)}: {_indented(said.text, MAX_QUOTE_CHARS)}" for said in overheard]
        lines.append("[Now, to you]")
    lines += [_body(work) for work in works]
    lines.append(f"[time: {now:%a %Y-%m-%d %H:%M %Z}]")
    return "\n".join(lines)


def local_time(epoch_ms: int, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000).astimezone(zone)


def _body(work: Work) -> str:
    if not (message := work.message):
        return work.text
    lines = [work.text] if work.text else []
    if quote := message.quote:
        lines.append(f"[replying to {_name(quote.sender_name)}: {_indented(quote.text, MAX_QUOTE_CHARS)}]")
    if message.peer_kind != "dm":
        lines.append(f"[from: {_who(message)}]")
    lines.append(f"[message_id: {message.message_id}]")
    return "\n".join(lines)


def _who(message: Inbound) -> str:
    return f"{_name(message.sender.name)} ({message.sender.id})"


def _name(name: str) -> str:
    """People choose their own display names, which must not pass for our labels."""
    return " ".join("".join(" " if letter in "[]()" else letter for letter in name[:80]).split()) or "someone"


def _indented(text: str, limit: int) -> str:
    return "\n  ".join(text[:limit].splitlines()) or "(no text)"

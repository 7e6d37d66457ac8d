"""Finds the traces of a sender or a chat, however a person typed its id."""

from sqlite3 import Connection

from clawtrio.config import normalise_agent_id
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.journal import trace
from clawtrio.registry import CHANNELS

DEFAULT_TRACES = 10
MAX_TRACES = 500


def traces(
    db: Connection,
    limit: int = DEFAULT_TRACES,
    sender: str | None = None,
    chat: str | None = None,
    channel: str | None = None,
    agent: str | None = None,
) -> list[trace.Trace]:
    if not 1 <= limit <= MAX_TRACES:
        raise UserError(f"The limit is {limit}. Ask for between 1 and {MAX_TRACES} messages.")
    channel = channel.strip().lower() if channel else _prefix(sender) or _prefix(chat)
    if channel and channel not in CHANNELS:
        raise UserError(f"There is no channel '{channel}'. The channels are: {', '.join(CHANNELS)}.")
    return trace.latest(
        db,
        limit,
        senders=_id_forms(_bare(sender)) if sender else (),
        chat_id=channel_type(channel or "").parse_target(_bare(chat), None).chat_id if chat else None,
        channel=channel,
        agent_id=normalise_agent_id(agent) if agent else None,
    )


def _prefix(target: str | None) -> str | None:
    first, colon, _ = (target or "").strip().lower().partition(":")
    return first if colon and first in CHANNELS else None


def _bare(target: str) -> str:
    return (target.partition(":")[2] if _prefix(target) else target).strip()


def _id_forms(sender: str) -> list[str]:
    found = [sender.removeprefix("user:").removeprefix("@")]
    if not sender.strip("+0123456789 ()-./"):
        found.append("+" + "".join(filter(str.isdigit, sender)))
    return found

"""Decides whether an answer is sent, and as which messages."""

import os
import re
from collections.abc import Sequence

from clawtrio.agent.reply import Reply
from clawtrio.alerts import Alert
from clawtrio.channels import text_limits
from clawtrio.channels.chunking import split_markdown
from clawtrio.config import Config
from clawtrio.config.schema.channels import Account
from clawtrio.config.schema.routing import SendPolicy
from clawtrio.journal.records import Delivery, Work
from clawtrio.messages import Address, Outbound, OutboundFile
from clawtrio.sessions.entry import SessionEntry

MAX_ALERTS_SHOWN = 8

# A plain link is matched only to be left alone: some services show a backslash in one.
_MARKUP = re.compile(r"(?P<link>\bhttps?://(?:[\w/.:?=&%#+@-]*[^\W_])?)|[\\`*_~|<>\[\]&]|^#")
_CODE = r"(?P<code>(?<!`)`[^`]+`(?!`))"
# Where a backslash goes so that a line begins no list or rule, and underlines no heading.
_BLOCK_MARK = re.compile(r"^(?=[-=]|\+(?: |$))|^\d+(?=[.)](?: |$))")


def new_key() -> str:
    return os.urandom(16).hex()


def as_text(words: str, *, keep_code: bool = False) -> str:
    """Markdown that shows these words as they are, on one line. With `keep_code`, backticks mark code."""
    markup = re.compile(f"{_CODE}|{_MARKUP.pattern}") if keep_code else _MARKUP
    return markup.sub(lambda found: found[0] if found.lastgroup else f"\\{found[0]}", " ".join(words.split()))


def lines_as_text(text: str) -> str:
    """Markdown that shows each of these lines as it is."""
    return "\n".join(_BLOCK_MARK.sub(r"\g<0>\\", as_text(line)) for line in text.splitlines())


def alerts_as_text(alerts: Sequence[Alert]) -> str:
    parts = [
        f"**Needs attention:** {as_text(alert.problem, keep_code=True)}\n"
        f"What to do: {as_text(alert.fix, keep_code=True)}"
        for alert in alerts[:MAX_ALERTS_SHOWN]
    ]
    if len(alerts) > MAX_ALERTS_SHOWN:
        parts.append(f"And {len(alerts) - MAX_ALERTS_SHOWN} more, which `clawtrio health` lists.")
    return "\n\n".join(parts)


def chunks(config: Config, to: Address, text: str) -> list[str]:
    return split_markdown(text, text_limits(config, to.channel, to.account_id))


def deliveries(
    config: Config,
    to: Address,
    text: str,
    *,
    files: Sequence[OutboundFile] = (),
    quote: str | None = None,
    quote_all: bool = False,
    draft_id: str | None = None,
) -> list[Delivery]:
    """The first chunk overwrites the draft. With no text, the draft is deleted."""
    texts = chunks(config, to, text) or ([""] if draft_id else [])
    parts: list[tuple[str, OutboundFile | None]] = [(text, None) for text in texts]
    parts += [("", file) for file in files]
    return [
        Delivery(
            Outbound(to, new_key(), text, file, quote if quote_all or number == 0 else None),
            replaces=draft_id if number == 0 else None,
        )
        for number, (text, file) in enumerate(parts)
    ]


def may_send(policy: SendPolicy, session_key: str, entry: SessionEntry | None, to: Address) -> bool:
    """`/send` in the session outranks `session.sendPolicy`."""
    if entry and entry.send_policy in ("allow", "deny"):
        return entry.send_policy == "allow"
    chat_type = entry.chat_type if entry and entry.chat_type not in (None, "direct") else "dm"
    actions = {
        rule.action
        for rule in policy.rules
        if (rule.match.channel or to.channel).strip().lower() == to.channel
        and rule.match.chat_type in (None, chat_type)
        and session_key.startswith((rule.match.key_prefix or "").strip().lower())
    }
    return "deny" not in actions and ("allow" in actions or policy.default == "allow")


def quoted_id(account: Account, works: Sequence[Work], reply: Reply) -> str | None:
    """The message that an answer quotes: the one that its tags name, or else as `replyToMode` says."""
    if reply.reply_to:
        return reply.reply_to
    message = works[-1].message
    if message and reply.reply_to_current:
        return message.visible_id
    return message.visible_id if message and account.reply_mode(message.peer_kind) != "off" else None

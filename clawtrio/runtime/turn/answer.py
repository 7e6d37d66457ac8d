"""A turn's answer, and the messages that carry it to the chat: prefix, text, usage footer and files."""

from collections.abc import Sequence

import msgspec

from clawtrio.agent.loop import TurnResult
from clawtrio.agent.reply import Reply
from clawtrio.conversation import ModelInfo
from clawtrio.journal.records import Delivery, Outcome, Work
from clawtrio.messages import Address, OutboundFile
from clawtrio.runtime.queue.replies import deliveries, quoted_id
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sessions.entry import SessionEntry


class Answer(msgspec.Struct, frozen=True):
    """What a turn came to, whether the model answered or not."""

    outcome: Outcome
    # The part of the reply that has not been sent in blocks.
    reply: Reply
    files: Sequence[OutboundFile] = ()
    result: TurnResult | None = None
    model: ModelInfo | None = None


def final_reply(
    snapshot: Snapshot,
    works: Sequence[Work],
    entry: SessionEntry,
    answer: Answer,
    draft_id: str | None,
    to: Address,
) -> list[Delivery]:
    account, reply, message = snapshot.account(to), answer.reply, works[-1].message
    text = reply.text
    if text and snapshot.config.messages.response_prefix:
        text = f"{_prefix(snapshot, works[0], answer)} {text}"
    if text and entry.response_usage in ("tokens", "full", "on") and answer.result:
        text += _usage_footer(
            answer.outcome, works[0].session_key if entry.response_usage == "full" else None
        )
    return deliveries(
        snapshot.config,
        to,
        text,
        files=answer.files,
        quote=quoted_id(account, works, reply),
        quote_all=account.reply_mode(message.peer_kind if message else None) == "all",
        draft_id=draft_id,
    )


def _prefix(snapshot: Snapshot, work: Work, answer: Answer) -> str:
    prefix = snapshot.config.messages.response_prefix or ""
    agent = snapshot.agents.get(work.agent_id)
    name = agent.name if agent else work.agent_id
    provider, model = answer.outcome.provider or "", answer.outcome.model or ""
    values = {"identity.name": name, "provider": provider, "model": model, "modelFull": f"{provider}/{model}"}
    for key, value in values.items():
        prefix = prefix.replace(f"{{{key}}}", value)
    return f"[{name}]" if prefix == "auto" else prefix


def _usage_footer(outcome: Outcome, session_key: str | None) -> str:
    used = outcome.usage
    facts = [f"{used.prompt_tokens:,} tokens in", f"{used.output:,} out"]
    if used.cost.total:
        facts.append(f"${used.cost.total:.4f}")
    if session_key:
        facts.append(f"`{session_key}`")
    return f"\n\nUsage: {', '.join(facts)}"

"""Keeps an apology or a spoken answer to the rules that a written reply obeys."""

from clawtrio.messages import Address, Inbound
from clawtrio.runtime.queue.replies import may_send
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.sessions.entry import SessionEntry, heard_from


def is_muted(
    tx: Transaction, agent_id: str, session_key: str, to: Address, message: Inbound | None = None
) -> bool:
    """Give `message` where no turn has yet told the session of its chat."""
    entry = tx.entry(agent_id, session_key) or SessionEntry("", 0)
    policy = tx.snapshot.config.session.send_policy
    return not may_send(policy, session_key, heard_from(entry, message) if message else entry, to)

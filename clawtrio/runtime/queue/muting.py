"""Keeps an apology or a spoken answer to the rules that a written reply obeys."""

from clawtrio.messages import Address, Inbound
from clawtrio.runtime.queue.replies import may_send
from clawtrio.runtime.queue.transaction import Ledger
from clawtrio.sessions.entry import SessionEntry, heard_from


def is_muted(
    ledger: Ledger, agent_id: str, session_key: str, to: Address, message: Inbound | None = None
) -> bool:
    """Give `message` where no turn has yet told the session of its chat."""
    entry = ledger.entry(agent_id, session_key) or SessionEntry("", 0)
    policy = ledger.snapshot.config.session.send_policy
    return not may_send(policy, session_key, heard_from(entry, message) if message else entry, to)

"""What the first start with a household does for state that an earlier version left.

Until then, everyone who wrote to an agent shared its notes, and by default its main session. Both stay
with the agent's holder, who should know that other people's words may be in them.
"""

from clawtrio.config.channel_type import channel_type
from clawtrio.journal import marks, session_index, usage
from clawtrio.people.household import sender_id
from clawtrio.registry import CHANNELS
from clawtrio.runtime.queue.transaction import Transaction

_MARK = "people/holders-told"
MAX_SESSIONS = 1000
_NOTICE = (
    "Each person now has their own conversation, notes and files with me. The earlier ones stay with you. "
    "Other people wrote there too, so they may hold what those people said. "
    "`/new` starts a fresh conversation, and the notes are in `MEMORY.md` and `memory/`."
)


def tell_holders(tx: Transaction) -> None:
    """Once for each state directory. It waits for a start at which some account can send."""
    snapshot, household = tx.snapshot, tx.snapshot.household
    if marks.get(tx.db, _MARK) or not snapshot.accounts or household.problem:
        return
    marks.put(tx.db, _MARK, "1")
    if snapshot.config.session.dm_scope == "main":
        return
    for agent_id in snapshot.agents:
        holder = household.person(household.holder(agent_id) or "")
        if holder and not _writers(tx, agent_id).issubset(holder.ids):
            chats = (chat.address for chat in household.direct_chats(holder) if chat.agent_id == agent_id)
            tx.say(next(chats, None), _NOTICE)


def _writers(tx: Transaction, agent_id: str) -> set[str]:
    """Transcripts do not name who wrote. The usage does, and so does each session's last chat."""
    payers = (spend.sender.partition(":") for spend in usage.since(tx.db, "", agent_id) if spend.sender)
    found = {sender_id(channel, own_id) for channel, _, own_id in payers}
    for _, entry in session_index.newest(tx.db, agent_id, MAX_SESSIONS):
        if entry.chat_type == "direct" and (chat := entry.last_address) and chat.channel in CHANNELS:
            found.add(sender_id(chat.channel, channel_type(chat.channel).dm_person(chat)))
    return found

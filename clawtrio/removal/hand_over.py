"""Gives an agent to another holder, without the former one's conversation. These run inside a transaction."""

from clawtrio.errors import UserError
from clawtrio.journal import inbox, unread
from clawtrio.journal.records import CONTEXT
from clawtrio.people.holders import record_holder
from clawtrio.people.household import Household
from clawtrio.person import OWNER, is_group_home
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.sessions.entry import for_next_holder


def end_main_conversation(tx: Transaction, agent_id: str) -> None:
    """Raises UserError during a turn, whose words the next holder's browser would be shown."""
    main = tx.snapshot.household.main_session_key(agent_id)
    if inbox.pinned(tx.db, main):
        raise UserError(
            f"A turn of {agent_id} is under way in its main session, so nothing was changed. "
            "Let the gateway finish it, or send /stop there, and try again."
        )
    if entry := tx.entry(agent_id, main):
        tx.put_entry(agent_id, main, for_next_holder(entry, tx.now))
    unread.clear(tx.db, main)


def change_holder(tx: Transaction, agent_id: str, home: str) -> None:
    """What waits in the main session, such as a job's report, follows the former holder to their own."""
    roster = tx.snapshot.roster
    before = roster.refresh()
    end_main_conversation(tx, agent_id)
    record_holder(before.config, [agent_id], home)
    after = roster.refresh()
    own = _session_of(after, agent_id, before.workspace_home(agent_id))
    main = after.main_session_key(agent_id)
    for row in inbox.in_state(tx.db, main, "queued"):
        tx.move(row.work, own)
    for row in (*inbox.in_state(tx.db, main, CONTEXT), *inbox.in_state(tx.db, main, "parked")):
        tx.reassign(row.work, own)


def _session_of(household: Household, agent_id: str, home: str) -> str:
    if person := household.person(home):
        return household.own_sessions(agent_id, person)[0]
    # While a group holds an agent, only the API writes in its main session.
    if home == OWNER or is_group_home(home):
        return household.owners_session(agent_id)
    # Someone who has left keeps a direct session until they are forgotten.
    channel, _, peer = home.partition(":")
    return household.session_key(agent_id, channel, "default", "dm", peer)

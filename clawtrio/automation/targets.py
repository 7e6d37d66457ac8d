"""Which chat gets the answer of a turn that nobody asked for. These run inside a transaction."""

from clawtrio.automation.heartbeat_plan import settings_of
from clawtrio.config.channel_type import channel_type
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.routing import agent_of_key
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.turn.owner import owner_chat
from clawtrio.sessions.entry import SessionEntry


def target(tx: Transaction, session_key: str, channel: str | None, to: str | None) -> Address | None:
    """`to` on `channel`, or else the session's last chat, or else the owner's. Raises UserError."""
    snapshot = tx.snapshot
    channel = (channel or "").strip().lower()
    if channel == "none":
        return None
    named = None if channel in ("", "last") else channel
    entry = tx.entry(agent_of_key(session_key), session_key)
    last = entry.last_address if entry else None
    if last and (last.channel, last.account_id) not in snapshot.accounts:
        last = None
    if not (to and to.strip()):
        if named:
            snapshot.address(named, "any")
        fits = last and named in (None, last.channel) and not _may_be_a_stranger(tx, entry, last)
        return last if fits else _owner(tx, agent_of_key(session_key), named)
    prefix = to.strip().lower().partition(":")[0]
    named = named or next((name for name, _ in snapshot.accounts if name == prefix), None)
    if last and named in (None, last.channel):
        return snapshot.address(last.channel, to, last.account_id)
    return snapshot.address(named, to, _own_account(tx, agent_of_key(session_key), named, to))


def heartbeat_target(tx: Transaction, session_key: str) -> Address | None:
    settings = settings_of(tx.snapshot.config, agent_of_key(session_key))
    return target(tx, session_key, settings.target, settings.to)


def tell_once(tx: Transaction, note: Work, to: Address | None, text: str) -> None:
    """Send `text`, and leave `note` in the session as context. Its id keeps a repeat from being sent."""
    if tx.enqueue(note) and to and tx.may_send(note.agent_id, note.session_key, to):
        tx.say(to, text)


def _owner(tx: Transaction, agent_id: str, channel: str | None) -> Address | None:
    """Not where the owner talks to another agent: this one may be another person's."""
    if not (chat := owner_chat(tx.snapshot.household)) or channel not in (None, chat.channel):
        return None
    route = tx.snapshot.router.resolve(
        chat.channel, chat.account_id, "dm", channel_type(chat.channel).dm_person(chat)
    )
    return chat if route.agent_id == agent_id else None


def _own_account(tx: Transaction, agent_id: str, channel: str | None, to: str) -> str | None:
    """The one account on which that chat would reach this agent, if there is just one."""
    router = tx.snapshot.router
    own = [
        account_id
        for name, account_id in tx.snapshot.accounts
        if channel in (None, name) and router.resolve(name, account_id, "dm", to).agent_id == agent_id
    ]
    return own[0] if len(own) == 1 else None


def _may_be_a_stranger(tx: Transaction, entry: SessionEntry | None, last: Address) -> bool:
    """Where anyone may write, writing last must not make one the reader of the owner's reports."""
    account, kind = tx.snapshot.account(last), channel_type(last.channel)
    listed = set(map(kind.canonical_id, account.allow_from))
    is_group = entry is not None and entry.chat_type in ("group", "channel")
    is_open = account.dm_policy == "open" or "*" in listed
    return is_open and not is_group and kind.canonical_id(kind.dm_person(last)) not in listed

"""The chat in which the owner is told what concerns them alone."""

from clawtrio.config.channel_type import channel_type
from clawtrio.journal.records import Work
from clawtrio.messages import Address, Inbound
from clawtrio.runtime.snapshot import Snapshot


def approver_chat(snapshot: Snapshot, work: Work, *, by_owner: bool) -> Address | None:
    """Where to ask for a command's approval: an owner's own chat, or for a guest the account's owner's."""
    if by_owner or not work.message:
        return work.rights.approver or work.reply_to
    owner, here = owner_chat(snapshot, work), work.message.address
    return owner if owner and (owner.channel, owner.account_id) == (here.channel, here.account_id) else here


def is_chat_of(chat: Address, message: Inbound) -> bool:
    """Whether the message was written there. `owner_chat` names a direct chat by its person."""
    here, kind = message.address, channel_type(message.address.channel)
    same_account = (chat.channel, chat.account_id) == (here.channel, here.account_id)
    return chat == here or (same_account and kind.dm_person(chat) == kind.canonical_id(message.sender.id))


def owner_chat(snapshot: Snapshot, work: Work | None = None) -> Address | None:
    """The direct chat of the first id in an `allowFrom`, trying the account of `work` first.

    Where no id is listed, it is the chat that `work` came from, if a paired sender wrote it there.
    """
    near = work and work.reply_to and (work.reply_to.channel, work.reply_to.account_id)
    for (channel, account_id), account in sorted(snapshot.accounts.items(), key=lambda each: each[0] != near):
        kind = channel_type(channel)
        for person in map(kind.canonical_id, account.allow_from):
            if kind.person_id.fullmatch(person):  # A user name or `*` cannot be written to.
                return kind.dm_address(account_id, person)
    if work and work.rights.owner and work.message and work.message.peer_kind == "dm":
        return work.message.address
    return None

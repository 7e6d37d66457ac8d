"""The chat in which the owner is told what concerns them alone.

It is chosen from the household alone, on the account where the matter came up. `queue/home_chats.py`
reads the journal instead, to find the chat that a person last wrote in.
"""

from clawtrio.config.channel_type import channel_type
from clawtrio.journal.records import Work
from clawtrio.messages import Address, Inbound
from clawtrio.people.household import Household
from clawtrio.person import Person, Seat


def direct_chat(household: Household, person: Person | None, near: Address | None = None) -> Address | None:
    """Where to write to a person: on the account of `near`, if that admits them."""
    chats = [chat.address for chat in household.direct_chats(person)] if person else []
    same_account = (chat for chat in chats if near and chat.shares_account(near))
    return next(same_account, chats[0] if chats else None)


def owner_chat(household: Household, near: Address | None = None) -> Address | None:
    return direct_chat(household, household.owner, near)


def approver_chat(household: Household, seat: Seat, work: Work) -> Address | None:
    """Where to ask for a command's approval: the chat that an owner wrote in, or else an owner's own.

    Other work may deliver to someone else, who must not see the question. API clients get an event.
    """
    if not seat.is_owner:
        return owner_chat(household, work.reply_to)
    if work.message:
        return work.reply_to
    return direct_chat(household, seat.person, work.reply_to) if seat.asker or work.reply_to else None


def is_chat_of(chat: Address, message: Inbound) -> bool:
    """Whether the message was written there. `direct_chat` names a chat by its person."""
    here, kind = message.address, channel_type(message.address.channel)
    is_direct = chat.shares_account(here) and message.peer_kind == "dm"
    return chat == here or (is_direct and kind.dm_person(chat) == kind.canonical_id(message.sender.id))

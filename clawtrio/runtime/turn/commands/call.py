"""What a command's handler is given, and what it gives back."""

from typing import Any

import msgspec

from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.people.seats import role_of
from clawtrio.runtime.turn.session import Session


class Call(msgspec.Struct, frozen=True):
    """One use of a command."""

    session: Session
    work: Work
    # The text after the command's name.
    argument: str

    @property
    def by_owner(self) -> bool:
        return role_of(self.session.snapshot.household, self.work) == "owner"

    @property
    def chat(self) -> Address | None:
        """Where it was written. None for the API."""
        return self.work.message.address if self.work.message else None


class Done(msgspec.Struct, frozen=True):
    """A command's reply, and its effect on the session."""

    text: str
    # Fields of the session's entry, stored in the transaction that queues the text.
    changes: dict[str, Any] = {}
    # The cause of a failure, for `clawtrio why`. A guest's `text` may leave it out.
    failure: str | None = None

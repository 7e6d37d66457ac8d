"""What the contract needs from each service's fake. `<name>_driver.py` holds a subclass named `Driver`.

Every method is synchronous and may be called from any thread. People write only once `is_listening`.
"""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import NamedTuple

from tests.fakes.server import UploadedFile


class Posted(NamedTuple):
    """A message that a person wrote, by the ids that the adapter should give it."""

    chat_id: str
    message_id: str


class Shown(NamedTuple):
    """One of the bot's messages as the chat shows it now."""

    message_id: str
    # What a reader sees of text without styling: the service's escapes are undone.
    text: str
    file: UploadedFile | None = None
    # Whether the service would notify a person, a role or everyone because of its text.
    pings: bool = False
    has_buttons: bool = False


class ChannelDriver(ABC):
    channel: str
    # The person who writes: their `Sender.id`, and the name that the service shows.
    user_id: str
    user_name: str
    # `Inbound.peer_kind` in the group.
    group_kind = "group"
    # Whether the adapter is expected to be `ports.Edits`.
    edits = True
    # False where the service keeps every message, and the adapter reads on from its cursor.
    acknowledges = True

    @abstractmethod
    def __init__(self, stack: ExitStack, folder):
        """Start the fake on `stack`. `folder` is the scratch home of the adapter or the gateway."""

    @abstractmethod
    def section(self) -> dict:
        """`channels.<channel>`: a default account that admits the user's DMs, and the group by mention."""

    def environment(self) -> dict[str, str]:
        """Variables that the process which runs the adapter needs."""
        return {}

    @abstractmethod
    def secrets(self) -> list[str]:
        """Tokens that may appear in no log and no error."""

    @abstractmethod
    def is_listening(self) -> bool:
        """Whether a running adapter would now receive what people write."""

    # What people do

    @abstractmethod
    def dm(self, text="", *, file: UploadedFile | None = None, reply_to: Posted | None = None) -> Posted: ...

    @abstractmethod
    def group(self, text, *, mention: bool) -> Posted:
        """A mention is the service's native one, before the text."""

    @abstractmethod
    def echo(self, text) -> None:
        """Deliver a message that the bot itself wrote in the DM, as the service would or could."""

    # Custody

    @abstractmethod
    def is_acknowledged(self, posted: Posted) -> bool:
        """Whether the message would be gone if the adapter died now and a new one took the stored cursor."""

    # What the chat shows

    @abstractmethod
    def shown(self, chat_id) -> list[Shown]:
        """The bot's messages, oldest first."""

    @abstractmethod
    def is_typing(self, posted: Posted) -> bool:
        """Whether the chat has been told that the bot is answering this message."""

    @abstractmethod
    def reactions(self, posted: Posted) -> list[str]:
        """The bot's reactions to it, as emoji. The contract uses only 👀."""

    @abstractmethod
    def pinging_text(self) -> str:
        """Text that would notify the user and everyone, if it were sent as the service's own markup."""

    # What goes wrong

    @abstractmethod
    def fail_next_send(self, *, permanently: bool) -> None:
        """Refuse the next text message: as an outage would, or as a chat that bars the bot would."""


class ContextDriver(ChannelDriver):
    """A service with edits, reactions, threads and choices. `test_context.py` lists those that have one."""

    @abstractmethod
    def edit(self, posted: Posted, text) -> None:
        """Where the service previews links, it does so both before and after the edit."""

    @abstractmethod
    def thumbs_up(self, posted: Posted) -> None: ...

    @abstractmethod
    def pick(self, posted: Posted, label) -> None:
        """Tap the button with this label, or vote for it."""

    @abstractmethod
    def group_file(self, text, file: UploadedFile) -> Posted: ...

    @abstractmethod
    def in_thread(self, first: Posted, text, *, mention: bool) -> Posted:
        """Write in the thread on a message of the group, opening it if need be."""

    @abstractmethod
    def knock(self) -> None:
        """A stranger writes a direct message."""

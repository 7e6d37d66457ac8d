"""What the gateway and an account's child process say to each other: one JSON object a line."""

from typing import Literal

import msgspec

from clawtrio.messages import Inbound, OutboundFile
from clawtrio.net.proxies import Proxy

MAX_FRAME_BYTES = 16 * 1024 * 1024
HEARTBEAT_SECONDS = 25
# How long a child may take to finish once its input has closed.
EXIT_SECONDS = 5


class Frame(msgspec.Struct, frozen=True, tag=True):
    pass


# To the child


class Start(Frame, frozen=True):
    """The first frame. Only the mode `run` forwards messages; the others just store them."""

    mode: Literal["run", "link", "unlink"]
    account_id: str
    folder: str
    linked_at_ms: int = 0
    # The number is a person's own, so what addresses it does not address the agent.
    personal: bool = False
    pair_phone: str | None = None
    proxy: Proxy | None = None


class Committed(Frame, frozen=True):
    """The last `Batch` is in the gateway's journal."""


class Send(Frame, frozen=True):
    chat_id: str
    key: str
    text: str
    file: OutboundFile | None
    reply_to: str | None
    # With these, `text` is the question of a poll.
    options: tuple[str, ...] = ()
    allows_several: bool = False


class ShowTyping(Frame, frozen=True):
    chat_id: str


class MarkRead(Frame, frozen=True):
    chat_id: str
    sender_id: str
    message_id: str


class React(Frame, frozen=True):
    chat_id: str
    sender_id: str
    message_id: str
    # Empty to take the reaction back.
    emoji: str


class Download(Frame, frozen=True):
    """A request for an attachment, answered with the name of a file in the account's folder."""

    ref: str
    max_bytes: int


class Unlink(Frame, frozen=True):
    pass


Action = Send | ShowTyping | MarkRead | React | Download | Unlink


class Request(Frame, frozen=True):
    id: int
    action: Action


# From the child


class Answer(Frame, frozen=True):
    id: int
    # "failed" may pass, and "refused" will not. "lost" is a download whose file cannot be had or kept.
    outcome: Literal["done", "failed", "refused", "lost"]
    text: str


class Heartbeat(Frame, frozen=True):
    pass


class LogLine(Frame, frozen=True):
    """A line for the gateway's log."""

    text: str


class Online(Frame, frozen=True):
    number: str
    device: int


class Offline(Frame, frozen=True):
    pass


class QrCode(Frame, frozen=True):
    """Text to draw as a QR code. Each replaces the one before."""

    text: str


class PairingCode(Frame, frozen=True):
    text: str


class Received(msgspec.Struct, frozen=True):
    message: Inbound
    sender_device: int
    # For a vote, the SHA-256 of each option picked. The child keeps no options, so its `Pick` is empty.
    votes: tuple[bytes, ...] = ()
    # WhatsApp never gave this device its content.
    is_unreadable: bool = False


class Batch(Frame, frozen=True):
    """Incoming messages. The next batch is sent only after `Committed`."""

    messages: tuple[Received, ...]


Ending = Literal[
    "failed",
    "no_neonize",
    "incompatible",
    "no_libmagic",
    "damaged",
    "unlinked",
    "logged_out",
    "replaced",
    "banned",
    "outdated",
    "passkey",
]


class Ended(Frame, frozen=True):
    reason: Ending
    detail: str = ""


Event = Online | Offline | QrCode | PairingCode | Batch
ToChild = Start | Committed | Request
FromChild = Event | Answer | Heartbeat | LogLine | Ended

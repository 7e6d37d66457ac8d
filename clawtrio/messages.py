"""What travels between a chat service and the gateway, in no service's own terms.

The journal stores these Structs as JSON, so a field may be added with a default but never renamed.
"""

from typing import Final, Literal

import msgspec

PeerKind = Literal["dm", "group", "channel"]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """The base of every Struct that the journal stores."""


class Address(Record, frozen=True):
    """Where a message came from, and so where its reply goes."""

    channel: str
    account_id: str
    chat_id: str
    thread_id: str | None = None

    @property
    def chat_key(self) -> str:
        """One text for the chat and all its threads."""
        return f"{self.channel}/{self.account_id}/{self.chat_id}"

    def shares_account(self, other: "Address") -> bool:
        return (self.channel, self.account_id) == (other.channel, other.account_id)


class Sender(Record, frozen=True):
    """The person, or bot, who wrote a message."""

    id: str
    name: str = ""
    username: str | None = None
    roles: tuple[str, ...] = ()
    is_bot: bool = False
    # The linked account's own user, writing from their phone.
    is_account_owner: bool = False
    # The chat itself, where only its admins can post and nobody writes under their own name.
    is_channel: bool = False


class Attachment(Record, frozen=True):
    """A file that the service holds. `ref` is whatever its adapter needs to download it later."""

    kind: Literal["image", "audio", "video", "file"]
    ref: str
    mime_type: str | None = None
    file_name: str | None = None
    size: int | None = None
    # The same each time that the service names this file. None where `ref` is.
    lasting_id: str | None = None


class Quote(Record, frozen=True):
    """An earlier message: the one that a message replies to, or one of its thread."""

    message_id: str
    sender_name: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_from_bot: bool = False


class Event(Record, frozen=True):
    """Something that a person did to an earlier message of the chat."""

    # The service's id of that message. For a poll, what `Channel.send` returned.
    message_id: str


class Edit(Event, frozen=True, tag="edit"):
    """Its sender changed a message. The new text is the `Inbound`'s."""


class Reaction(Event, frozen=True, tag="reaction"):
    # The character, or `:name:` where there is none.
    emoji: str
    removed: bool = False


class Pick(Event, frozen=True, tag="pick"):
    """A tap on a button, or a vote."""

    # Positions in `Outbound.choices`, from 0. Empty for a vote that was taken back.
    positions: tuple[int, ...]
    # Some services report each option of a poll by itself. Then this says that it was unticked.
    removed: bool = False


class Inbound(Record, frozen=True):
    """A message that a channel has received."""

    address: Address
    message_id: str
    sender: Sender
    text: str
    sent_at_ms: int
    peer_kind: PeerKind
    # What bindings and session keys name: for a forum topic, `<chat>:topic:<n>`.
    peer_id: str
    # The topic's group or the thread's channel, whose binding and settings it inherits.
    parent_peer_id: str | None = None
    # Set where a thread has a session of its own under the same peer: `:thread:<id>` joins the key.
    session_thread_id: str | None = None
    guild_id: str | None = None
    team_id: str | None = None
    chat_title: str | None = None
    guild_title: str | None = None
    # The bot is mentioned by the service's own means: a native mention, or a reply to the bot.
    mentions_bot: bool = False
    quote: Quote | None = None
    attachments: tuple[Attachment, ...] = ()
    # The same on all messages that were sent as one album, so more of them may follow at once.
    album_id: str | None = None
    # With an event, `message_id` names the event itself, and is the same each time that it is delivered.
    event: Edit | Reaction | Pick | None = None

    @property
    def visible_id(self) -> str:
        """The message to quote or to react to. An event is none, so it gives the one that it concerns."""
        return self.event.message_id if self.event else self.message_id

    @property
    def files(self) -> tuple[Attachment, ...]:
        """Its own attachments, then those of the message that it replies to."""
        return self.attachments + self.quote.attachments if self.quote else self.attachments


class OutboundFile(Record, frozen=True):
    """A file that the gateway has copied into its own media folder, to send as an attachment."""

    path: str
    file_name: str
    mime_type: str
    as_voice: bool = False


class Choice(Record, frozen=True):
    """An answer that a message offers. Whoever gives it has written `text`, which is checked as theirs."""

    # What a button or a poll shows, as plain text.
    label: str
    text: str
    # A reaction that gives this answer.
    emoji: str = ""
    # Replies that give it, such as "yes", in lower case.
    words: tuple[str, ...] = ()


YES: Final = (
    "yes",
    "y",
    "yep",
    "yeah",
    "allow",
    "approve",
    "ja",
    "oui",
    "sí",
    "si",
    "是",
    "👍",
)
NO: Final = ("no", "n", "nope", "deny", "reject", "nein", "non", "不", "否", "👎")


class Poll(Record, frozen=True):
    allows_several: bool = False


class Outbound(Record, frozen=True):
    """One message on the service: Markdown that already fits its limits, or one file."""

    address: Address
    # 32 hex digits, the same on every attempt: the service's idempotency key, where it has one.
    key: str
    text: str = ""
    file: OutboundFile | None = None
    reply_to: str | None = None
    # Buttons under the text, or a poll's options. Never more than the `ChannelType` says that it shows.
    choices: tuple[Choice, ...] = ()
    # With it, `text` is the poll's question, as plain text.
    poll: Poll | None = None


class Sent(Record, frozen=True):
    """A message that the bot sent lately."""

    address: Address
    # Its beginning and its end.
    text: str
    choices: tuple[Choice, ...] = ()
    poll: Poll | None = None


class TextLimits(Record, frozen=True):
    """How much Markdown fits in one message. Lengths count UTF-16 units."""

    length: int
    lines: int | None = None
    mode: Literal["length", "newline"] = "length"


Origin = Literal["chat", "api", "agent", "subagent", "cron", "hook", "heartbeat", "system"]


class Rights(Record, frozen=True):
    """Who asked for some work, and what its chat restricts. A role is never stored: it is looked up."""

    # Someone of the household asked, or the API did. If that person has since been removed, the work is
    # parked. Without it, work that has no `message` runs as a guest's.
    trusted: bool = msgspec.field(default=False, name="owner")
    # The chat group's own settings.
    allow_tools: tuple[str, ...] | None = None
    deny_tools: tuple[str, ...] = ()
    skills: tuple[str, ...] | None = None
    system_prompt: str | None = None
    # How many times the work has been handed from one session to another since a person spoke.
    hops: int = 0
    # That person's id, in work that has no `message`. Empty for the API and for a webhook.
    asker: str = msgspec.field(default="", name="payer")
    # Whose folder such work uses (see `person.py`). Where it is empty, the session says.
    home: str = ""
    # The `toolsAllow` of each job that the work stems from. A tool must be in all of them.
    job_tools: tuple[tuple[str, ...], ...] = ()

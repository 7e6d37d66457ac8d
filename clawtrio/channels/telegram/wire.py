"""The parts of the Bot API's objects that we read."""

import msgspec


class _Object(msgspec.Struct, frozen=True):
    pass


class User(_Object, frozen=True):
    id: int
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str | None = None

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()


class Chat(_Object, frozen=True):
    id: int
    type: str
    title: str = ""
    username: str | None = None
    is_forum: bool = False


class Entity(_Object, frozen=True):
    """`offset` and `length` count UTF-16 units."""

    type: str
    offset: int
    length: int
    url: str = ""
    user: User | None = None


class File(_Object, frozen=True):
    file_id: str
    file_size: int | None = None
    file_name: str | None = None
    mime_type: str | None = None
    file_path: str | None = None
    width: int = 0


class Sticker(_Object, frozen=True):
    emoji: str = ""


class Location(_Object, frozen=True):
    latitude: float
    longitude: float


class Venue(_Object, frozen=True):
    title: str
    address: str


class Contact(_Object, frozen=True):
    phone_number: str
    first_name: str = ""
    last_name: str = ""


class Text(_Object, frozen=True):
    text: str


class Poll(_Object, frozen=True):
    question: str
    options: tuple[Text, ...] = ()


class Checklist(_Object, frozen=True):
    title: str
    tasks: tuple[Text, ...] = ()


class Dice(_Object, frozen=True):
    emoji: str
    value: int


class Origin(_Object, frozen=True):
    """Who first sent a forwarded message; one field is set."""

    sender_user: User | None = None
    sender_user_name: str = ""
    sender_chat: Chat | None = None
    chat: Chat | None = None


class Message(_Object, frozen=True):
    message_id: int
    date: int
    chat: Chat
    author: User | None = msgspec.field(name="from", default=None)
    sender_chat: Chat | None = None
    author_signature: str = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: "Message | None" = None
    quote: Text | None = None
    forward_origin: Origin | None = None
    forum_topic_created: _Object | None = None
    migrate_to_chat_id: int | None = None
    migrate_from_chat_id: int | None = None
    text: str = ""
    entities: tuple[Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[Entity, ...] = ()
    photo: tuple[File, ...] = ()
    voice: File | None = None
    audio: File | None = None
    video: File | None = None
    video_note: File | None = None
    animation: File | None = None
    document: File | None = None
    sticker: Sticker | None = None
    location: Location | None = None
    venue: Venue | None = None
    contact: Contact | None = None
    poll: Poll | None = None
    checklist: Checklist | None = None
    dice: Dice | None = None
    rich_message: dict[str, object] | None = None


class Update(_Object, frozen=True):
    update_id: int
    # Decoded one by one, so that a message we cannot read holds up no other.
    message: msgspec.Raw = msgspec.Raw(b"null")


class Sent(_Object, frozen=True):
    message_id: int

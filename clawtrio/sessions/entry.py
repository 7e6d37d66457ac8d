"""What the index knows of one session, with the field names of `sessions.json`."""

import uuid
from pathlib import PurePath
from typing import Any

import msgspec

from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.tools import Exec
from clawtrio.messages import Address, Inbound


class SessionEntry(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    session_id: str
    updated_at: int
    session_file: str | None = None
    # The expired transcripts that this one follows, oldest first, until a person has been answered.
    carried_from: tuple[str, ...] = ()

    # What the chat is. These outlast a reset.
    chat_type: str | None = None
    channel: str | None = None
    subject: str | None = None
    display_name: str | None = None
    label: str | None = None
    spawned_by: str | None = None
    # Whose it is (see `person.py`), where the key does not say: a job's, a sub-agent's or a webhook's.
    home: str | None = None
    last_channel: str | None = None
    last_to: str | None = None
    last_account_id: str | None = None
    last_thread_id: int | str | None = None
    # Who wrote in that chat, and when. Jobs move `updated_at` too.
    last_sender: str | None = None
    last_heard_at: int | None = None
    delivery_context: dict[str, Any] | None = None
    group_activation: str | None = None
    send_policy: str | None = None

    # From the latest model call.
    model_provider: str | None = None
    model: str | None = None
    context_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    compaction_count: int | None = None

    # Choices made with chat commands.
    provider_override: str | None = None
    model_override: str | None = None
    thinking_level: str | None = None
    verbose_level: str | None = None
    reasoning_level: str | None = None
    elevated_level: str | None = None
    response_usage: str | None = None
    queue_mode: str | None = None
    queue_debounce_ms: int | None = None
    queue_cap: int | None = None
    queue_drop: str | None = None

    # Set through the API, in place of `tools.exec`. A reset must not lift a restriction, so they outlast it.
    exec_host: str | None = None
    exec_security: str | None = None
    exec_ask: str | None = None
    exec_node: str | None = None

    @property
    def chosen_model(self) -> str | None:
        if self.provider_override and self.model_override:
            return f"{self.provider_override}/{self.model_override}"
        return self.model_override

    @property
    def exec_settings(self) -> Exec:
        """A value that another program stored, and that means nothing here, denies every command."""
        own = {"host": self.exec_host, "security": self.exec_security, "ask": self.exec_ask}
        try:
            return msgspec.convert({**own, "node": self.exec_node}, Exec)
        except msgspec.ValidationError:
            return Exec(security="deny")

    @property
    def last_address(self) -> Address | None:
        if not (self.last_channel and self.last_to):
            return None
        thread_id = None if self.last_thread_id is None else str(self.last_thread_id)
        channel = channel_type(self.last_channel.strip().lower())
        return channel.parse_target(self.last_to, self.last_account_id, thread_id)


_KEPT_ON_RESET = (
    "chat_type",
    "channel",
    "subject",
    "display_name",
    "label",
    "spawned_by",
    "home",
    "last_channel",
    "last_to",
    "last_account_id",
    "last_thread_id",
    "last_sender",
    "last_heard_at",
    "delivery_context",
    "group_activation",
    "send_policy",
    "exec_host",
    "exec_security",
    "exec_ask",
    "exec_node",
)


def begin_session(previous: SessionEntry | None, now_ms: int) -> SessionEntry:
    kept = {name: getattr(previous, name) for name in _KEPT_ON_RESET} if previous else {}
    return SessionEntry(str(uuid.uuid4()), now_ms, **kept)


def for_next_holder(main: SessionEntry, now_ms: int) -> SessionEntry:
    """A new main session, which keeps the restrictions on commands and nothing of the former holder."""
    kept = {name: getattr(main, name) for name in _KEPT_ON_RESET if name.startswith("exec_")}
    return SessionEntry(str(uuid.uuid4()), now_ms, **kept)


def follow_expired(session_key: str, expired: SessionEntry, now_ms: int) -> SessionEntry:
    """It follows the last session in which a person was answered, and the latest six since with only jobs."""
    first, *later = (*expired.carried_from, transcript_name(session_key, expired))
    carried_from = (first, *later[-6:])
    return msgspec.structs.replace(begin_session(expired, now_ms), carried_from=carried_from)


def with_last_chat(entry: SessionEntry, message: Inbound, now_ms: int) -> SessionEntry:
    """Note the chat that spoke last, and who wrote in it."""
    address = message.address
    to = channel_type(address.channel).format_target(address)
    context = {"channel": address.channel, "to": to, "accountId": address.account_id}
    if address.thread_id:
        context["threadId"] = address.thread_id
    is_direct = message.peer_kind == "dm"
    return msgspec.structs.replace(
        entry,
        chat_type="direct" if is_direct else message.peer_kind,
        channel=address.channel,
        subject=message.chat_title,
        display_name=message.sender.name if is_direct else message.chat_title,
        last_channel=address.channel,
        last_to=to,
        last_account_id=address.account_id,
        last_thread_id=address.thread_id,
        last_sender=message.sender.id,
        last_heard_at=now_ms,
        delivery_context=context,
    )


def transcript_name(session_key: str, entry: SessionEntry) -> str:
    """The file's name in the agent's own sessions folder.

    `sessionFile` is absolute, so its folder goes stale when the state directory moves, and could
    name another agent's. Only its last part is trusted.
    """
    if entry.session_file and (name := PurePath(entry.session_file).name).endswith(".jsonl"):
        return name
    # The suffix is Clawdbot's, and part of the stored format: it depends on how the key's text ends.
    _, is_topic, topic = session_key.rpartition(":topic:")
    suffix = f"-topic-{topic}" if is_topic and topic.isdecimal() else ""
    return f"{entry.session_id.rpartition('/')[2]}{suffix}.jsonl"

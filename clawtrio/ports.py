"""The narrow interfaces through which packages that may not import each other work together."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

import msgspec

from clawtrio.conversation import (
    AssistantMessage,
    Image,
    ModelInfo,
    ModelRequest,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from clawtrio.messages import (
    Address,
    Attachment,
    Choice,
    Inbound,
    Origin,
    Outbound,
    OutboundFile,
    Quote,
    Rights,
    Sender,
    Sent,
)
from clawtrio.person import Seat

if TYPE_CHECKING:
    from clawtrio.alerts import Alert

# Channels


class Ingress(Protocol):
    """The gateway, as one channel account sees it."""

    async def cursor(self) -> str | None:
        """The cursor of the last `accept`, across restarts."""

    async def accept(self, messages: Sequence[Inbound], cursor: str | None = None) -> None:
        """Return once messages and cursor are on disk. Acknowledge them upstream only then.

        Repeats are recognised by chat and message id. A cursor of None keeps the stored one.
        """

    async def skipped(self, key: str, reason: str, known: Sequence[Inbound] = ()) -> None:
        """Say that messages may have been missed for good. Call it before the cursor moves past them.

        `known` are messages that could be read in the chat concerned, which is told if access admits one.
        With none, the owner is told. `reason` is a clause for them to read. A repeat of `key` is ignored.
        """

    async def unreadable(self, message: Inbound, reason: str) -> None:
        """Give up on a message whose content cannot be had. Its sender is told once, if access admits them.

        `reason` is a clause for them to read. Call it before the cursor moves past the message.
        """

    async def welcomes(self, message: Inbound, *, traced_as: str = "") -> bool:
        """Whether access would admit such a message, or offer its sender a pairing code.

        With `traced_as`, such as "an invitation", a refusal is recorded for `why`.
        """

    async def admits(self, message: Inbound) -> bool:
        """Whether access would admit such a message as it is, with no pairing."""

    async def sent(self, message_id: str, chat_id: str | None = None) -> Sent | None:
        """What this account sent lately under that id. Leave out the chat only for an id that is unique."""

    async def restored_at_ms(self) -> int | None:
        """When the cursor was last put back from a backup. What follows it may have been answered by then."""

    def connected(self) -> None:
        """Say that the connection works, for `status`."""

    def alert(self, alerts: "Sequence[Alert]") -> None:
        """Say what needs the owner although the account runs. It replaces what was said before."""

    async def moved(self, old_id: str, new_id: str) -> None:
        """Say that a group has a new id, before any message under it is accepted. It returns once stored."""

    def named_groups(self) -> frozenset[str]:
        """The groups that the config names, each by its latest known id."""


class SendFailed(Exception):
    """The message did not arrive, or may not have; it will be tried again."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class SendRefused(Exception):
    """The service will never take this message, so it is parked for the owner to see."""

    @classmethod
    def unreadable(cls, file: OutboundFile, error: OSError) -> "SendRefused":
        return cls(f"cannot read {file.file_name}: {error.strerror or error}")


class Channel(Protocol):
    """One account on a chat service. It translates; access, chunking and retry are the gateway's."""

    async def run(self, ingress: Ingress) -> None:
        """Receive until cancelled, on the same object after each failure.

        `UserError` parks the account. Any other error restarts it after a back-off, which lasts
        at least the error's `retry_after` seconds if it has that attribute.
        """

    async def send(self, message: Outbound) -> str:
        """Make one attempt and return the service's message id, or raise SendFailed or SendRefused.

        May be called before `run` has connected. Calls for one chat never overlap.
        """


@runtime_checkable
class Edits(Protocol):
    """A channel that can change a sent message, which a streaming reply needs."""

    def edit_interval(self, address: Address) -> float:
        """Seconds to leave between edits in this chat, to stay within the service's limits."""

    async def edit(self, message: Outbound, message_id: str) -> None:
        """Replace a sent message's text. Fails as `send` does; unchanged text is no failure."""

    async def delete(self, address: Address, message_id: str) -> None: ...


@runtime_checkable
class ShowsTyping(Protocol):
    """A channel with a typing indicator."""

    # How long the service shows the indicator after one call.
    typing_seconds: float

    async def show_typing(self, message: Inbound) -> None:
        """Show that `message` is being answered. Fails as `send` does."""


@runtime_checkable
class Reacts(Protocol):
    """A channel that can react to a message with an emoji."""

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        """Fails as `send` does."""


@runtime_checkable
class HasButtons(Protocol):
    """A channel that shows choices as buttons."""

    async def remove_buttons(self, address: Address, message_id: str) -> None:
        """Leave only the text of a sent message. Fails as `send` does."""


@runtime_checkable
class MarksRead(Protocol):
    """A channel with read receipts."""

    async def mark_read(self, message: Inbound) -> None:
        """Called only for admitted messages. Fails as `send` does."""


@runtime_checkable
class ReadsThreads(Protocol):
    """A channel that can read what was said in a thread before the bot was asked."""

    async def thread_before(self, message: Inbound, limit: int) -> Sequence[Quote]:
        """The message that its thread was opened on, then up to `limit` of the latest ones before `message`.

        Oldest first, and empty if it is in no thread. Fails as `send` does.
        """


@runtime_checkable
class Recovers(Protocol):
    """A channel that can tell when its parked account has been fixed, such as by a new login."""

    async def wait_for_fix(self) -> None:
        """After `run` has parked the account: return once a person has done something worth another try."""


class DownloadFailed(Exception):
    """An attachment could not be fetched. The message is fit to show to the model and the sender."""


class DownloadTooLarge(DownloadFailed):
    """The file is over the `max_bytes` of its download. Only the caller knows where that limit comes from."""


class DownloadDelayed(DownloadFailed):
    """The service or the network is away, so the message waits and the download is tried again."""


@runtime_checkable
class HasUploadLimit(Protocol):
    """A channel whose server sets its own limit on files."""

    async def upload_limit(self) -> int | None:
        """In bytes. None if the server names none, or cannot be asked now."""


@runtime_checkable
class Downloads(Protocol):
    """A channel whose messages can have attachments."""

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        """Stream the file to `target`, or raise DownloadFailed."""


# Models

ModelFault = Literal[
    "unconfigured", "auth", "billing", "rate_limit", "server", "unreachable", "timeout", "overflow", "request"
]


# A request that fails so would fail again however long it waited.
FAULTS_OF_A_REQUEST = ("overflow", "request")


class ModelError(Exception):
    """A call failed, its retries included. The message holds no secret and is fit to send to the chat."""

    def __init__(
        self, fault: ModelFault, message: str, retry_after: float | None = None, summary: str = ""
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        # The message for anyone but the asker: without the server's words where they may quote the request.
        self.summary = summary or message


class ModelDeclined(ModelError):
    """The model or its content filter would not answer. That is its answer."""


class TextSink(Protocol):
    """Takes a reply as it streams. Its methods must not block."""

    def begin(self) -> None:
        """An attempt starts: text not followed by a finished message is void."""

    def text(self, delta: str) -> None: ...


class Model(Protocol):
    """A language model, with its keys and fallbacks behind it."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def servers(self) -> int:
        """Equal for two models that are reached through the same servers and keys."""

    async def complete(self, request: ModelRequest, sink: TextSink) -> AssistantMessage:
        """Retry for a bounded time, then raise ModelError."""


# Tools


class Bill(msgspec.Struct):
    """What a service says that one call cost. Whoever makes the call fills it in."""

    usd: float | None = None


class Spending(Protocol):
    """The budget of whoever asked, for the paid services other than models."""

    def paying(self, service: str, units: float) -> AbstractAsyncContextManager[Bill]:
        """Wraps one call, which is counted unless it fails unbilled. Raises UserError once a cap is spent.

        `service` begins with `search/`, `speech/`, `transcription/` or `embedding/`. A unit is a search,
        a minute, or a million tokens.
        """


class Sight(Protocol):
    """`agents.defaults.imageModel`, which looks at pictures for a model that cannot."""

    async def describe(self, image: Image, *, may_wait: bool) -> str:
        """What it shows, and all its text. Raises UserError, with a message that the asker may read.

        With `may_wait`, an outage makes the turn wait if its work can.
        """


class Toolbox(Protocol):
    """The tools of one turn, already bound to their caller and policy."""

    @property
    def specs(self) -> tuple[ToolSpec, ...]: ...

    def unwrapped(self, call: ToolCall) -> ToolCall:
        """The call as people are shown it: for a tool on demand, the one that `tool_run` holds."""

    async def call(self, call: ToolCall) -> ToolResult:
        """Any failure, an unknown tool included, comes back as a result that the model reads."""


class Caller(msgspec.Struct, frozen=True, kw_only=True):
    """Whose turn a tool runs in. The runtime builds it; nothing in it comes from the model."""

    agent_id: str
    session_key: str
    run_id: str
    origin: Origin
    model: ModelInfo
    # The chat that this turn answers, and the message in it.
    address: Address | None = None
    message_id: str | None = None
    # Everyone whose words are in this turn. Empty for the API, a timer, a hook or another agent.
    senders: tuple[Sender, ...] = ()
    seat: Seat
    # The chat's restrictions, and who asked. Work that the turn hands on carries it.
    rights: Rights = Rights()
    # The chat that is asked when a command needs approval. None if no owner has one.
    approver: Address | None = None
    # The level that `/elevated` or the config asks for. Whether it is granted is the tool's to decide.
    elevated: str | None = None


class Conversations(Protocol):
    """What a tool may do with the session that called it."""

    def waiting(self, caller: Caller) -> AbstractAsyncContextManager[None]:
        """Give up the turn's concurrency slot while it waits on a person or another session."""

    async def say(self, caller: Caller, text: str, choices: Sequence[Choice] = ()) -> None:
        """Send Markdown to the caller's chat through the outbox, if the turn has a chat."""

    async def notify(self, caller: Caller, text: str) -> None:
        """Start a later turn in the caller's session, with its rights and its chat, that reads `text`."""


class Process(Protocol):
    """A running command."""

    async def receive_some(self) -> bytes:
        """Stdout and stderr, merged. Empty at their end."""

    async def send(self, data: bytes) -> None: ...

    async def close_input(self) -> None: ...

    async def wait(self) -> int:
        """The exit status; for a death by signal, 128 plus its number."""


class Executor(Protocol):
    """One tree of files and the commands that run in it: the host, or a container.

    Paths are absolute, as that tree sees them. A file's failure is an OSError. Where the tree cannot
    be reached at all, every method raises UserError.
    """

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        """Up to `max_bytes` of a regular file, from `offset`."""

    async def write(self, path: str, content: bytes) -> None:
        """Replace the file atomically, keeping its mode and creating its folders."""

    async def remove(self, path: str) -> None: ...

    def spawn(
        self, command: str, *, cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AbstractAsyncContextManager[Process]:
        """Run a shell command. Leaving the block, or the gateway's death, ends all that it started."""

    async def share(self, host_path: Path) -> str:
        """Make a file or folder of the gateway's (a skill, an attachment) readable, and say where."""


class Workplace(msgspec.Struct, frozen=True, kw_only=True):
    """Where a session's tools act. Making one does no I/O."""

    executor: Executor
    # Where relative paths start, as the executor sees it.
    workdir: str
    sandboxed: bool = False
    # The sandbox's `workspaceAccess`. On the host it is "rw".
    workspace_access: Literal["none", "ro", "rw"] = "rw"
    # The host's folder behind `workdir`, where that is a sandbox's scratch folder.
    scratch: Path | None = None
    # What a sandbox calls the household's folder.
    household: str | None = None
    # For the system prompt.
    note: str | None = None

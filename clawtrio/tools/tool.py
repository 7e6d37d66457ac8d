"""How a tool is declared. A package above this one declares its own, and `app.py` hands them in."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

from clawtrio.config import Config
from clawtrio.config.schema.tools import Exec
from clawtrio.conversation import Message, ToolSpec
from clawtrio.ports import Bill, Caller, Conversations, Sight, Spending, Workplace
from clawtrio.tools.schema import schema_of


class ToolError(Exception):
    """A failed call. The model reads the message as its result, so it says what to do differently."""


class Arguments(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A tool's parameters. Its schema is made from the fields, and from `Meta(description=...)`."""


class Context(msgspec.Struct, frozen=True):
    """What a running tool is given: the config, who calls it, and where its files and commands go."""

    config: Config
    caller: Caller
    place: Workplace
    conversations: Conversations
    # What this session sets in place of its agent's `tools.exec`.
    session_exec: Exec = Exec()
    # Shows API clients what a running tool has put out so far.
    show_output: Callable[[str], None] | None = None
    # None outside a turn.
    spending: Spending | None = None
    # None outside a turn, and where no `imageModel` is set.
    sight: Sight | None = None
    # The conversation before this turn, which the turn fills in once it has read it.
    history: list[Message] = []

    def paying(self, service: str, units: float = 1) -> AbstractAsyncContextManager[Bill]:
        return self.spending.paying(service, units) if self.spending else nullcontext(Bill())


class ToolServer(msgspec.Struct, frozen=True):
    """The MCP server that provides a tool, and what it says about using its tools."""

    name: str
    instructions: str = ""


A = TypeVar("A", bound=Arguments)


def always(context: Context) -> bool:
    return True


class Tool(msgspec.Struct, Generic[A], frozen=True, eq=False, dict=True):
    """A tool: its name, its description for the model, its parameters and its function."""

    name: str
    description: str
    arguments: type[A]
    # Returns text, a ToolResult, or any other value, which the model reads as JSON.
    # ToolError, UserError and OSError become error results.
    run: Callable[[Context, A], Awaitable[object]]
    # Whether it exists for this turn at all, policy aside. It must not block.
    available: Callable[[Context], bool] = always
    # A ready JSON Schema in place of the one made from `arguments`. If `arguments` then has no
    # fields, `run` gets the model's arguments as they came, in a dict.
    schema: dict[str, Any] | None = None
    server: ToolServer | None = None
    # Its name before it was made fit for models. Lists that restrict it may use either.
    original_name: str | None = None
    # The tool's server calls it destructive, so it needs approval by default.
    is_destructive: bool = False

    @cached_property
    def spec(self) -> ToolSpec:
        """The same object for every turn, so that it is encoded once."""
        return ToolSpec(self.name, self.description, self.schema or schema_of(self.arguments))
